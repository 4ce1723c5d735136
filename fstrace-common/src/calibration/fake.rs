//! Made-up kernel memory, for the layouts of releases that tests cannot boot.

use std::collections::HashMap;

use bytemuck::Pod;

use super::Memory;

#[derive(Default)]
pub struct FakeMemory(HashMap<u64, u8>);

/// The address of the object with this number.
pub const fn object(number: u64) -> u64 {
    0xffff_8880_0000_0000 + 0x1_0000 * number
}

impl FakeMemory {
    pub fn put<T: Pod>(&mut self, address: u64, value: T) {
        let bytes = bytemuck::bytes_of(&value).iter().copied();
        self.0.extend((address..).zip(bytes));
    }
}

impl Memory for FakeMemory {
    fn read<T: Pod>(&self, address: u64) -> T {
        let mut value = T::zeroed();
        for (index, byte) in (0..).zip(bytemuck::bytes_of_mut(&mut value)) {
            let known = self.0.get(&address.wrapping_add(index));
            *byte = known.copied().unwrap_or(0);
        }
        value
    }
}
