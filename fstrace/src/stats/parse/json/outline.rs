//! Follows the brackets of a JSON document as its lines come, to tell where it ends and how large
//! it is before any memory is spent on its values.

/// An object takes as much memory as this many values.
const OBJECT_VALUES: usize = 8;

#[derive(Default)]
pub struct JsonOutline {
    /// The brackets that are open.
    open: Vec<u8>,
    /// The last byte outside a string, other than white space.
    last: u8,
    /// How many names and values there were, as a measure of the memory they will need.
    pub values: usize,
}

impl JsonOutline {
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    /// Whether an object could begin here.
    pub fn expects_value(&self) -> bool {
        self.open.last() != Some(&b'{') || self.last == b':'
    }

    /// Closes all but the outermost `depth` brackets.
    pub fn close_to(&mut self, depth: usize) {
        self.open.truncate(depth);
    }

    /// Consumes `text` through its first bracket, and gives the number of bytes consumed. A string
    /// ends with its line at the latest, so that a lost quote harms no other line.
    pub fn advance(&mut self, text: &[u8]) -> usize {
        let mut at = 0;
        while let Some(&byte) = text.get(at) {
            at += 1;
            if !byte.is_ascii_whitespace() {
                self.last = byte;
            }
            match byte {
                b'"' => at += string_length(&text[at..]),
                b',' | b':' => self.values += 1,
                b'{' | b'[' => {
                    self.values += if byte == b'{' { OBJECT_VALUES } else { 2 };
                    self.open.push(byte);
                    break;
                }
                b'}' | b']' => {
                    // A brace that closes no object is the rest of a damaged one.
                    self.open.pop_if(|open| byte == b']' || *open == b'{');
                    break;
                }
                _ => {}
            }
        }
        at
    }
}

/// The length of the string that `text` begins inside, including the closing quote.
fn string_length(text: &[u8]) -> usize {
    let mut at = 0;
    while let Some(found) = (text.get(at..)).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found + 1;
        if text[at - 1] == b'"' {
            return at;
        }
        at += 1;
    }
    text.len()
}
