//! Takes the BTF of the kernel or a module, and gives member offsets, enumerators and prototypes.
//!
//! aya's parser does not serve: it keeps member offsets private and reads no module's BTF.

pub mod types;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, bail, ensure};

const FOLDER: &str = "/sys/kernel/btf";

mod kind {
    pub const INT: u32 = 1;
    pub const POINTER: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const FORWARD: u32 = 7;
    pub const TYPEDEF: u32 = 8;
    pub const VOLATILE: u32 = 9;
    pub const CONST: u32 = 10;
    pub const RESTRICT: u32 = 11;
    pub const FUNCTION: u32 = 12;
    pub const PROTOTYPE: u32 = 13;
    pub const VARIABLE: u32 = 14;
    pub const SECTION: u32 = 15;
    pub const FLOAT: u32 = 16;
    pub const DECLARATION_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

/// The types of the kernel, or of a module on top of the kernel's.
pub struct Btf {
    base: Option<Arc<Btf>>,
    words: Vec<u32>,
    strings: Vec<u8>,
    /// Where each type begins in `words`.
    starts: Vec<u32>,
    /// The ids of structs and enums, by name.
    named: HashMap<Box<[u8]>, u32>,
}

/// The kernel's types, read again if nothing else holds them. They take some 7 MB, and are needed
/// only while probes are being attached.
pub struct KernelTypes(Weak<Btf>);

impl KernelTypes {
    pub fn of(btf: &Arc<Btf>) -> Self {
        Self(Arc::downgrade(btf))
    }

    pub fn get(&mut self) -> Result<Arc<Btf>> {
        let read = || Btf::of_kernel().map(Arc::new);
        let btf = self.0.upgrade().map_or_else(read, Ok)?;
        *self = Self::of(&btf);
        Ok(btf)
    }
}

/// An argument or result, as far as a probe cares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Holds the name of the struct pointed to, which is empty for any other target.
    Pointer(String),
    Integer {
        bytes: u32,
    },
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prototype {
    pub arguments: Vec<Shape>,
    pub result: Shape,
}

#[derive(Clone, Copy)]
struct BtfType<'a> {
    name: u32,
    kind: u32,
    has_bit_fields: bool,
    /// A size, or another type.
    size_or_type: u32,
    tail: &'a [u32],
}

struct BtfMember {
    offset: u64,
    type_id: u32,
}

impl Btf {
    pub fn of_kernel() -> Result<Self> {
        let path = Path::new(FOLDER).join("vmlinux");
        let data =
            std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(&data, None).with_context(|| format!("cannot use {}", path.display()))
    }

    /// Gives `None` if the module has no BTF that can be read.
    pub fn of_module(base: &Arc<Self>, module: &str) -> Option<Self> {
        let data = std::fs::read(Path::new(FOLDER).join(module)).ok()?;
        Self::parse(&data, Some(Arc::clone(base))).ok()
    }

    pub fn parse(data: &[u8], base: Option<Arc<Self>>) -> Result<Self> {
        const MAGIC: [u8; 2] = 0xeb9f_u16.to_ne_bytes();
        ensure!(
            data.len() >= 24 && data.starts_with(&MAGIC),
            "it is not BTF"
        );
        let header: [u32; 6] = bytemuck::pod_read_unaligned(&data[..24]);
        let [_, body, types_at, types_length, strings_at, strings_length] =
            header.map(|n| n as usize);
        let section = |at, length| {
            data.get(body + at..body + at + length)
                .context("it is cut short")
        };
        let (chunks, _) = section(types_at, types_length)?.as_chunks();
        let mut btf = Self {
            base,
            words: chunks
                .iter()
                .map(|word| u32::from_ne_bytes(*word))
                .collect(),
            strings: section(strings_at, strings_length)?.to_vec(),
            starts: Vec::new(),
            named: HashMap::new(),
        };
        let mut start = 0;
        while start < btf.words.len() {
            let found = btf.type_at(start)?;
            let next = start + 3 + found.tail.len();
            if matches!(found.kind, kind::STRUCT | kind::ENUM) && found.name != 0 {
                let (name, id) = (btf.string(found.name).into(), btf.next_id());
                btf.named.entry(name).or_insert(id);
            }
            btf.starts.push(start as u32);
            start = next;
        }
        Ok(btf)
    }

    /// The offset of a member by a path such as `file.f_path.dentry`. `a|b` tries two names.
    pub fn offset(&self, path: &str) -> Result<u64> {
        Ok(self.locate(path)?.offset)
    }

    pub fn enumerator(&self, enumeration: &str, name: &str) -> Option<u32> {
        let found = self.get(self.find(enumeration)?)?;
        let (values, _) = found.tail.as_chunks();
        values
            .iter()
            .find(|[it, _]| self.string(*it) == name.as_bytes())
            .map(|[_, value]| *value)
    }

    /// The prototype of a method, such as `inode_operations.mkdir`.
    pub fn method(&self, path: &str) -> Result<Prototype> {
        let pointer = self.resolve(self.locate(path)?.type_id);
        let prototype = pointer.and_then(|pointer| self.prototype(pointer.size_or_type));
        prototype.with_context(|| format!("the kernel's {path} is no function"))
    }

    /// The id and prototype of a function. For a module, the kernel's functions are not searched.
    pub fn function(&self, name: &str) -> Option<(u32, Prototype)> {
        (self.first_id()..self.next_id()).find_map(|id| {
            let found = self.get(id).filter(|found| found.kind == kind::FUNCTION)?;
            if self.string(found.name) != name.as_bytes() {
                return None;
            }
            Some((id, self.prototype(found.size_or_type)?))
        })
    }

    fn locate(&self, path: &str) -> Result<BtfMember> {
        let missing = || format!("this kernel's BTF has no {path}");
        let mut steps = path.split('.');
        let outer = steps
            .next()
            .and_then(|names| names.split('|').find_map(|it| self.find(it)));
        let mut at = BtfMember {
            offset: 0,
            type_id: outer.with_context(missing)?,
        };
        for names in steps {
            let inner = names
                .split('|')
                .find_map(|name| self.member(at.type_id, name, 0));
            let inner = inner.with_context(missing)?;
            at = BtfMember {
                offset: at.offset + inner.offset,
                ..inner
            };
        }
        Ok(at)
    }

    /// Looks within anonymous members too, and within the first element of an array.
    fn member(&self, id: u32, name: &str, depth: u32) -> Option<BtfMember> {
        let outer = self.resolve(id).filter(|_| depth < 16)?;
        match outer.kind {
            kind::ARRAY => return self.member(*outer.tail.first()?, name, depth + 1),
            kind::STRUCT | kind::UNION => {}
            _ => return None,
        }
        outer
            .tail
            .as_chunks()
            .0
            .iter()
            .find_map(|&[its_name, type_id, bits]| {
                let offset = u64::from(if outer.has_bit_fields {
                    bits & 0xff_ffff
                } else {
                    bits
                }) / 8;
                if its_name != 0 {
                    return (self.string(its_name) == name.as_bytes())
                        .then_some(BtfMember { offset, type_id });
                }
                let inner = self.member(type_id, name, depth + 1)?;
                Some(BtfMember {
                    offset: offset + inner.offset,
                    ..inner
                })
            })
    }

    fn prototype(&self, id: u32) -> Option<Prototype> {
        let found = self
            .resolve(id)
            .filter(|found| found.kind == kind::PROTOTYPE)?;
        let (arguments, _) = found.tail.as_chunks();
        Some(Prototype {
            arguments: arguments.iter().map(|[_, id]| self.shape(*id)).collect(),
            result: self.shape(found.size_or_type),
        })
    }

    fn shape(&self, id: u32) -> Shape {
        match self.resolve(id) {
            Some(BtfType {
                kind: kind::INT | kind::ENUM,
                size_or_type,
                ..
            }) => Shape::Integer {
                bytes: size_or_type,
            },
            Some(BtfType {
                kind: kind::POINTER,
                size_or_type,
                ..
            }) => {
                let target = self.resolve(size_or_type);
                let target = target.filter(|it| matches!(it.kind, kind::STRUCT | kind::FORWARD));
                let name = target.map_or(&[][..], |target| self.string(target.name));
                Shape::Pointer(String::from_utf8_lossy(name).into())
            }
            _ => Shape::Other,
        }
    }

    /// Sees through typedefs and qualifiers.
    fn resolve(&self, mut id: u32) -> Option<BtfType<'_>> {
        for _ in 0..32 {
            let found = self.get(id)?;
            match found.kind {
                kind::TYPEDEF | kind::VOLATILE | kind::CONST | kind::RESTRICT | kind::TYPE_TAG => {
                    id = found.size_or_type;
                }
                _ => return Some(found),
            }
        }
        None
    }

    fn find(&self, name: &str) -> Option<u32> {
        self.named
            .get(name.as_bytes())
            .copied()
            .or_else(|| self.base.as_ref()?.find(name))
    }

    fn first_id(&self) -> u32 {
        self.base.as_ref().map_or(1, |base| base.next_id())
    }

    fn next_id(&self) -> u32 {
        self.first_id() + self.starts.len() as u32
    }

    fn get(&self, id: u32) -> Option<BtfType<'_>> {
        match id.checked_sub(self.first_id()) {
            Some(index) => self
                .type_at(*self.starts.get(index as usize)? as usize)
                .ok(),
            None => self.base.as_ref()?.get(id),
        }
    }

    fn type_at(&self, start: usize) -> Result<BtfType<'_>> {
        let Some(&[name, info, size_or_type]) = self.words.get(start..start + 3) else {
            bail!("a type is cut short");
        };
        let (kind, items) = (info >> 24 & 0x7f, (info & 0xff_ffff) as usize);
        let tail_words = match kind {
            kind::INT | kind::VARIABLE | kind::DECLARATION_TAG => 1,
            kind::ARRAY => 3,
            kind::ENUM | kind::PROTOTYPE => 2 * items,
            kind::STRUCT | kind::UNION | kind::SECTION | kind::ENUM64 => 3 * items,
            kind::POINTER | kind::FORWARD..=kind::FUNCTION | kind::FLOAT | kind::TYPE_TAG => 0,
            _ => bail!("it has types of kind {kind}, which need a newer fstrace"),
        };
        let tail = self
            .words
            .get(start + 3..start + 3 + tail_words)
            .context("a type is cut short")?;
        Ok(BtfType {
            name,
            kind,
            has_bit_fields: info >> 31 == 1,
            size_or_type,
            tail,
        })
    }

    fn string(&self, offset: u32) -> &[u8] {
        let mut offset = offset as usize;
        if let Some(base) = &self.base {
            match offset.checked_sub(base.strings.len()) {
                Some(own) => offset = own,
                None => return base.string(offset as u32),
            }
        }
        let rest = self.strings.get(offset..).unwrap_or_default();
        &rest[..memchr::memchr(0, rest).unwrap_or(0)]
    }
}

#[cfg(test)]
pub mod builder;

#[cfg(test)]
mod tests {
    use super::builder::Builder;
    use super::*;

    #[test]
    fn members_are_found_through_anonymous_ones_and_by_other_names() {
        let mut types = Builder::default();
        let long = types.integer(8);
        let path = types.structure("path", &[("mnt", long), ("dentry", long)]);
        let anonymous = types.structure("", &[("f_flags", long), ("f_path", path)]);
        types.structure("file", &[("f_mode", long), ("", anonymous)]);
        let btf = Btf::parse(&types.finish(), None).unwrap();
        assert_eq!(btf.offset("file.f_path.dentry").unwrap(), 24);
        assert_eq!(btf.offset("filp|file.flags|f_flags").unwrap(), 8);
        let error = btf.offset("file.f_inode").unwrap_err().to_string();
        assert_eq!(error, "this kernel's BTF has no file.f_inode");
    }

    #[test]
    fn damage_is_an_error() {
        let mut types = Builder::default();
        let int = types.integer(4);
        types.structure("file", &[("f_mode", int)]);
        let data = types.finish();
        for length in 0..data.len() {
            assert!(Btf::parse(&data[..length], None).is_err(), "{length}");
        }
    }
}
