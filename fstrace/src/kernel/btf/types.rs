//! What the members of structs and the arguments of tracepoints are, which differs between kernels.

use anyhow::{Context, Result, ensure};

use super::{Btf, Shape, kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberType {
    Pointer,
    Array {
        length: u32,
    },
    /// A number, a struct or a union.
    Value,
}

impl Btf {
    pub fn member_type(&self, path: &str) -> Result<MemberType> {
        let found = self.resolve(self.locate(path)?.type_id);
        let found = found.with_context(|| format!("this kernel's {path} has no type"))?;
        Ok(match (found.kind, found.tail) {
            (kind::POINTER, _) => MemberType::Pointer,
            (kind::ARRAY, &[_, _, length]) => MemberType::Array { length },
            _ => MemberType::Value,
        })
    }

    /// The offset of a member that is to be read as one value of `bytes`. Fails for an array, and
    /// for a member of another size.
    pub fn offset_of_value(&self, path: &str, bytes: u32) -> Result<u64> {
        let member = self.locate(path)?;
        let size = self.resolve(member.type_id).and_then(|it| match it.kind {
            kind::POINTER => Some(8),
            kind::INT | kind::ENUM | kind::ENUM64 | kind::STRUCT | kind::UNION => {
                Some(it.size_or_type)
            }
            _ => None,
        });
        ensure!(
            size == Some(bytes),
            "this kernel's {path} is not a value of {bytes} bytes, which needs a newer fstrace"
        );
        Ok(member.offset)
    }

    /// The size of a struct.
    pub fn size_of(&self, name: &str) -> Result<u64> {
        let found = self.resolve(self.locate(name)?.type_id);
        let found = found.with_context(|| format!("this kernel's {name} has no type"))?;
        Ok(found.size_or_type.into())
    }

    /// The arguments that a program on the raw tracepoint `name` is given.
    pub fn tracepoint(&self, name: &str) -> Result<Vec<Shape>> {
        let wanted = format!("btf_trace_{name}");
        let id = (self.first_id()..self.next_id()).find(|id| {
            self.get(*id).is_some_and(|it| {
                it.kind == kind::TYPEDEF && self.string(it.name) == wanted.as_bytes()
            })
        });
        let prototype = id.and_then(|id| self.prototype(self.resolve(id)?.size_or_type));
        let prototype =
            prototype.with_context(|| format!("this kernel's BTF has no tracepoint {name}"))?;
        // The first is the handler's own data, which a program does not get.
        Ok(prototype.arguments.into_iter().skip(1).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::super::builder::Builder;
    use super::*;

    #[test]
    fn a_member_is_read_only_as_what_it_is() {
        let mut types = Builder::default();
        let (byte, int) = (types.integer(1), types.integer(4));
        let (pointer, array) = (types.pointer(byte), types.array(byte, 8));
        types.structure("it", &[("id", int), ("far", pointer), ("near", array)]);
        let btf = Btf::parse(&types.finish(), None).unwrap();
        assert_eq!(btf.member_type("it.far").unwrap(), MemberType::Pointer);
        let array = MemberType::Array { length: 8 };
        assert_eq!(btf.member_type("it.near").unwrap(), array);
        assert_eq!(btf.offset_of_value("it.far", 8).unwrap(), 8);
        for wrong in ["it.id", "it.near"] {
            let error = btf.offset_of_value(wrong, 8).unwrap_err().to_string();
            assert!(error.contains("is not a value of 8 bytes"), "{error}");
        }
    }
}
