//! End-to-end tests of the fstrace binary on real file systems.
