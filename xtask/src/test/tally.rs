//! Adds up what test binaries have printed in libtest's format, and gives the run's summary.

use std::fmt;

#[derive(Debug, Default, PartialEq)]
struct Counts {
    passed: usize,
    failed: usize,
    skipped: usize,
}

#[derive(Default)]
pub struct Tally {
    counts: Counts,
    skipped: Vec<String>,
    failed: Vec<String>,
    left_out: usize,
}

impl Tally {
    /// Counts tests that could run here, but only do with `--full`.
    pub fn leave_out(&mut self, count: usize) {
        self.left_out += count;
    }

    pub fn skip(&mut self, part: &str, reason: &str, names: Vec<String>) {
        self.counts.skipped += names.len();
        self.skipped
            .extend(names.iter().map(|name| format!("{part}: {name}")));
        if !names.is_empty() {
            self.skipped
                .push(format!("all of {part}, because {reason}"));
        }
    }

    pub fn add(&mut self, part: &str, output: &str, succeeded: bool) {
        let failed_before = self.counts.failed;
        let mut concluded = false;
        // What a test prints comes between its name and its verdict, which may be lines later.
        let mut running = None;
        for line in output.lines() {
            if let Some(counts) = conclusion(line) {
                concluded = true;
                self.counts.passed += counts.passed;
                self.counts.failed += counts.failed;
                self.counts.skipped += counts.skipped;
            } else if let Some((name, rest)) = line
                .strip_prefix("test ")
                .and_then(|rest| rest.split_once(" ... "))
            {
                running = Some(format!("{part}: {}", name.trim_end()));
                if rest.starts_with("ignored") {
                    self.skipped.extend(running.take());
                }
            }
            match line.rsplit(' ').next() {
                Some("ok") => running = None,
                Some("FAILED") => self.failed.extend(running.take()),
                _ => {}
            }
        }
        if !concluded || (!succeeded && self.counts.failed == failed_before) {
            self.counts.failed += 1;
            self.failed.push(format!("{part}: did not run to its end"));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.counts == Counts::default()
    }

    pub fn has_failures(&self) -> bool {
        self.counts.failed > 0
    }
}

/// Reads `test result: ok. 3 passed; 0 failed; 1 ignored; …`.
fn conclusion(line: &str) -> Option<Counts> {
    let words: Vec<&str> = line.strip_prefix("test result: ")?.split(' ').collect();
    let count = |label| {
        words.windows(2).find(|pair| pair[1] == label)?[0]
            .parse()
            .ok()
    };
    Some(Counts {
        passed: count("passed;")?,
        failed: count("failed;")?,
        skipped: count("ignored;")?,
    })
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f)?;
        for name in &self.skipped {
            writeln!(f, "skipped  {name}")?;
        }
        for name in &self.failed {
            writeln!(f, "FAILED   {name}")?;
        }
        if self.left_out > 0 {
            writeln!(f, "left out {} tests, which --full runs", self.left_out)?;
        }
        let Counts {
            passed,
            failed,
            skipped,
        } = self.counts;
        writeln!(f, "{passed} passed, {failed} failed, {skipped} skipped")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSED: &str =
        "test a ... ok\ntest result: ok. 1 passed; 0 failed; 0 ignored; 0 measured\n";

    #[test]
    fn counts_add_up_and_skipped_and_failed_tests_are_named() {
        let mut tally = Tally::default();
        tally.add("units", &PASSED.repeat(2), true);
        let output = "test b   ... ignored\ntest c ... (3 s) FAILED\n\
                      test result: FAILED. 5 passed; 1 failed; 1 ignored; 0 measured\n";
        tally.add("ceph 6.1", output, false);
        tally.skip("lustre", "there is none", vec!["d".into()]);
        assert_eq!(
            tally.to_string(),
            "\nskipped  ceph 6.1: b\nskipped  lustre: d\nskipped  all of lustre, because there is none\n\
             FAILED   ceph 6.1: c\n7 passed, 1 failed, 2 skipped\n"
        );
    }

    #[test]
    fn a_failed_test_that_prints_lines_is_named() {
        let mut tally = Tally::default();
        let output = "test a ... half done\n(9 s) FAILED\ntest b ... half done\nok\n\
                      a's message: FAILED\n\
                      test result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured\n";
        tally.add("lustre", output, false);
        assert_eq!(
            tally.to_string(),
            "\nFAILED   lustre: a\n1 passed, 1 failed, 0 skipped\n"
        );
    }

    #[test]
    fn tests_that_were_left_out_are_counted_apart() {
        let mut tally = Tally::default();
        tally.add("units", PASSED, true);
        tally.leave_out(3);
        tally.leave_out(4);
        assert_eq!(
            tally.to_string(),
            "\nleft out 7 tests, which --full runs\n1 passed, 0 failed, 0 skipped\n"
        );
    }

    #[test]
    fn a_run_without_a_conclusion_or_with_a_bad_status_fails() {
        for (output, succeeded) in [("test a ... ok\n", true), ("", false), (PASSED, false)] {
            let mut tally = Tally::default();
            tally.add("gluster", output, succeeded);
            assert!(tally.has_failures());
        }
    }
}
