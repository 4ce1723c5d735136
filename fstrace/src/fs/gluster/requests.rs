//! The names of the protocol's requests, by their numbers on the wire.

pub fn name(procedure: u16) -> Option<&'static str> {
    const IN_ORDER: &str = "null stat readlink mknod mkdir unlink rmdir symlink rename link \
        truncate open read write statfs flush fsync setxattr getxattr removexattr opendir \
        fsyncdir access create ftruncate fstat lk lookup readdir inodelk finodelk entrylk \
        fentrylk xattrop fxattrop fgetxattr fsetxattr rchecksum setattr fsetattr readdirp \
        release releasedir fremovexattr fallocate discard zerofill ipc seek compound lease \
        getactivelk setactivelk icreate namelink put copy_file_range";
    IN_ORDER.split(' ').nth(procedure.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn glusters_names_are_in_their_places() {
        let names = [12, 13, 27, 29, 30, 31, 33, 34, 41].map(|it| name(it).unwrap());
        let expected = "read write lookup inodelk finodelk entrylk xattrop fxattrop release";
        assert_eq!(names.join(" "), expected);
    }
}
