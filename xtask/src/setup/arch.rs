//! The processors that guests have.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arch {
    X86_64,
}

impl Arch {
    pub fn debian(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
        }
    }
}
