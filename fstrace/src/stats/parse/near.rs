//! Outputs that are not read but lie close to one that is. They are refused by name, so that none
//! of their lines passes for a counter.

use super::{Context, Damage, LineParser, lustre, scan};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Lnetctl,
    ParameterNames,
    Lljobstat,
    Diff,
    CephXml,
    GlusterStatus,
    Mmpmon,
    MmperfmonCsv,
}

impl Output {
    fn begun_by(line: &[u8]) -> Option<Self> {
        let starts = |starts: &[&str]| starts.iter().any(|it| line.starts_with(it.as_bytes()));
        Some(match line {
            b"net:" | b"peer:" | b"route:" | b"routing:" | b"global:" => Self::Lnetctl,
            _ if starts(&["- net type:", "- nid:", "- primary nid:"]) => Self::Lnetctl,
            b"top_jobs:" => Self::Lljobstat,
            _ if starts(&["@@ -"]) => Self::Diff,
            _ if starts(&["<perfcounter_collection>"]) => Self::CephXml,
            _ if starts(&["Status of volume: "]) => Self::GlusterStatus,
            _ if starts(&["mmpmon node ", "_fs_io_s_ ", "_io_s_ "]) => Self::Mmpmon,
            _ if starts(&["Row,Timestamp"]) => Self::MmperfmonCsv,
            _ if lustre::is_name_of_counters(line) => Self::ParameterNames,
            _ => return None,
        })
    }

    fn reason(self) -> &'static str {
        match self {
            Self::Lnetctl => {
                "it is lnetctl's list of networks, peers or settings; save `lnetctl stats show`"
            }
            Self::ParameterNames => lustre::ONLY_NAMES,
            Self::Lljobstat => {
                "it is lljobstat's summary; save `lctl get_param '*.*.job_stats'` instead"
            }
            Self::Diff => "it is a diff, as from `clush --diff`; save the outputs themselves",
            Self::CephXml => "it is Ceph's XML; ask for `-f json`",
            Self::GlusterStatus => {
                "it is `gluster volume status`; save `gluster volume profile VOLUME info`"
            }
            Self::Mmpmon => "it is mmpmon's output; save that of `mmperfmon query`",
            Self::MmperfmonCsv => "it is mmperfmon's CSV; repeat the query without --csv",
        }
    }
}

pub fn begins(line: &[u8]) -> bool {
    Output::begun_by(line).is_some()
}

#[derive(Default)]
pub struct Parser {
    /// With the indentation of its first line.
    output: Option<(Output, usize)>,
    /// Only the start of another format shows where it ends.
    is_open_ended: bool,
}

impl LineParser for Parser {
    fn line(&mut self, line: &[u8], cx: &mut Context) -> Result<(), Damage> {
        let text = line.trim_ascii_start();
        let indent = line.len() - text.len();
        let is_inside = match self.output {
            Some((Output::Lnetctl, top)) => indent > top || text.starts_with(b"- "),
            Some((Output::Diff, _)) => !scan::is_prompt(line),
            _ => false,
        };
        if is_inside {
            return Ok(());
        }
        let known = self.output.map(|(output, _)| output);
        match Output::begun_by(text) {
            Some(output) => {
                if known != Some(output) {
                    cx.refuse(cx.line, output.reason());
                }
                self.output = Some((output, indent));
                // The lines of these two look like counters, so their layout tells their end.
                self.is_open_ended = !matches!(output, Output::Lnetctl | Output::Diff);
                Ok(())
            }
            None if self.is_open_ended => Ok(()),
            None => Err("expected counters"),
        }
    }

    fn is_skipping(&self) -> bool {
        self.is_open_ended
    }

    fn finish(self: Box<Self>, _: &mut Context) {}
}
