//! Makes up the BTF of kernels that tests cannot boot.

use super::kind;

#[derive(Default)]
pub struct Builder {
    words: Vec<u32>,
    strings: Vec<u8>,
    types: u32,
}

impl Builder {
    pub fn integer(&mut self, bytes: u32) -> u32 {
        self.add("int", kind::INT, 0, bytes, &[8 * bytes])
    }

    pub fn pointer(&mut self, target: u32) -> u32 {
        self.add("", kind::POINTER, 0, target, &[])
    }

    pub fn array(&mut self, element: u32, length: u32) -> u32 {
        self.add("", kind::ARRAY, 0, 0, &[element, element, length])
    }

    pub fn forward(&mut self, name: &str) -> u32 {
        self.add(name, kind::FORWARD, 0, 0, &[])
    }

    /// Adds a struct whose members lie eight bytes apart.
    pub fn structure(&mut self, name: &str, members: &[(&str, u32)]) -> u32 {
        let tail: Vec<u32> = (0..)
            .zip(members)
            .flat_map(|(index, (name, id))| [self.string(name), *id, 64 * index])
            .collect();
        self.add(
            name,
            kind::STRUCT,
            members.len(),
            8 * members.len() as u32,
            &tail,
        )
    }

    pub fn prototype(&mut self, result: u32, arguments: &[u32]) -> u32 {
        let tail: Vec<u32> = arguments.iter().flat_map(|id| [0, *id]).collect();
        self.add("", kind::PROTOTYPE, arguments.len(), result, &tail)
    }

    pub fn finish(self) -> Vec<u8> {
        let (types, strings) = (4 * self.words.len() as u32, self.strings.len() as u32);
        let header = [0x0001_eb9f, 24, 0, types, types, strings];
        [
            bytemuck::cast_slice(&header),
            bytemuck::cast_slice(&self.words),
            &self.strings[..],
        ]
        .concat()
    }

    fn add(&mut self, name: &str, kind: u32, items: usize, size_or_type: u32, tail: &[u32]) -> u32 {
        let name = self.string(name);
        self.words
            .extend([name, kind << 24 | items as u32, size_or_type]);
        self.words.extend(tail);
        self.types += 1;
        self.types
    }

    fn string(&mut self, text: &str) -> u32 {
        if self.strings.is_empty() {
            self.strings.push(0);
        }
        if text.is_empty() {
            return 0;
        }
        let offset = self.strings.len() as u32;
        self.strings.extend(text.bytes().chain([0]));
        offset
    }
}
