//! What does a view show beside a report? Takes results, and gives the rows of its panes.
