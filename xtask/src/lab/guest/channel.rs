//! What the guest tells the host, over one virtio port.

use std::io::{self, ErrorKind, Read, Write};

#[derive(Debug, PartialEq)]
pub enum Message {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// The command's status: the guest's verdict, without which a run has failed.
    Exit(u8),
}

impl Message {
    pub fn write_to(&self, mut port: impl Write) -> io::Result<()> {
        let (tag, payload) = match self {
            Self::Stdout(bytes) => (b'o', bytes.as_slice()),
            Self::Stderr(bytes) => (b'e', bytes.as_slice()),
            Self::Exit(code) => (b'x', std::slice::from_ref(code)),
        };
        let length = u16::try_from(payload.len()).map_err(io::Error::other)?;
        port.write_all(&[&[tag][..], &length.to_le_bytes(), payload].concat())
    }

    pub fn read_from(mut port: impl Read) -> io::Result<Self> {
        let mut header = [0; 3];
        port.read_exact(&mut header)?;
        let [tag, length @ ..] = header;
        let mut payload = vec![0; u16::from_le_bytes(length).into()];
        port.read_exact(&mut payload)?;
        match (tag, payload.as_slice()) {
            (b'o', _) => Ok(Self::Stdout(payload)),
            (b'e', _) => Ok(Self::Stderr(payload)),
            (b'x', &[code]) => Ok(Self::Exit(code)),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_arrive_whole_or_not_at_all() {
        let sent = [
            Message::Stdout(vec![0, 255, b'\n']),
            Message::Stderr(vec![b'x']),
            Message::Exit(7),
        ];
        let mut wire = Vec::new();
        for message in &sent {
            message.write_to(&mut wire).unwrap();
        }
        let mut port = wire.as_slice();
        for message in sent {
            assert_eq!(Message::read_from(&mut port).unwrap(), message);
        }
        assert!(Message::read_from(port).is_err());
        assert!(Message::read_from(&wire[..4]).is_err());
    }
}
