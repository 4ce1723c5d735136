//! Users' text, made harmless.

use std::borrow::Cow;

/// `text` for a terminal: whatever would move the cursor, reorder the line or hide is spelled out.
pub fn safe(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        match character {
            _ if !is_unsafe(character) => shown.push(character),
            '\n' | '\r' | '\t' => shown.extend(character.escape_default()),
            '\0'..='\x7f' => shown.push_str(&format!("\\x{:02x}", u32::from(character))),
            _ => shown.extend(character.escape_unicode()),
        }
    }
    shown.into()
}

pub fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            // Marks of direction, line separators and invisible characters.
            '\u{ad}'
                | '\u{61c}'
                | '\u{180e}'
                | '\u{200b}'..='\u{200f}'
                | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{206f}'
                | '\u{feff}'
                | '\u{fff9}'..='\u{fffb}'
                | '\u{e0000}'..='\u{e007f}'
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_codes_and_marks_of_direction_are_spelled_out() {
        assert_eq!(safe("données/作業 'x'"), "données/作業 'x'");
        assert_eq!(safe("a\nb\x1b[2J\x7f"), r"a\nb\x1b[2J\x7f");
        assert_eq!(
            safe("\u{9b}1m\u{202e}é\u{2066}"),
            r"\u{9b}1m\u{202e}é\u{2066}"
        );
    }
}
