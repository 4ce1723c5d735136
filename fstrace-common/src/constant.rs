//! How an instruction asks the loader for a member of the settings or of a probe's description.
//!
//! The member's value replaces the instruction's operand, which spares each use a load from memory.

/// The top half of an operand that names a member.
const MARK: u64 = 0xf57a_c0de;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Global {
    Settings,
    Probe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constant {
    pub global: Global,
    pub offset: usize,
    pub size: usize,
}

impl Constant {
    pub const fn operand(self) -> u64 {
        assert!(self.offset <= 0xffff && self.size <= 8);
        MARK << 32 | (self.global as u64) << 24 | (self.size as u64) << 16 | self.offset as u64
    }

    pub fn of_operand(operand: u64) -> Option<Self> {
        let global = [Global::Settings, Global::Probe].get((operand >> 24 & 0xff) as usize)?;
        (operand >> 32 == MARK).then_some(Self {
            global: *global,
            offset: (operand & 0xffff) as usize,
            size: (operand >> 16 & 0xff) as usize,
        })
    }

    /// Its value, from the bytes of its global.
    pub fn value_in(self, global: &[u8]) -> Option<u64> {
        let mut value = [0; 8];
        let bytes = global.get(self.offset..)?.get(..self.size)?;
        value.get_mut(..self.size)?.copy_from_slice(bytes);
        Some(u64::from_le_bytes(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operand_leads_to_its_member_alone() {
        let member = Constant {
            global: Global::Probe,
            offset: 1,
            size: 2,
        };
        assert_eq!(Constant::of_operand(member.operand()), Some(member));
        assert_eq!(member.value_in(&[9, 0x34, 0x12, 9]), Some(0x1234));
        assert_eq!(Constant::of_operand(0x9e37_79b9_0001_0000), None);
    }
}
