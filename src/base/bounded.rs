//! Text and numbers that cannot leave their limits.

use serde::{Deserialize, Serialize};

/// From `MIN` to `MAX` characters.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Text<const MIN: usize, const MAX: usize>(String);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Number<const MIN: u32, const MAX: u32>(u32);

impl<const MIN: usize, const MAX: usize> TryFrom<String> for Text<MIN, MAX> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.chars().count() {
            length if (MIN..=MAX).contains(&length) => Ok(Self(text)),
            length => Err(format!("must be {MIN} to {MAX} characters long, not {length}")),
        }
    }
}

impl<const MIN: usize, const MAX: usize> Text<MIN, MAX> {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<const MIN: usize, const MAX: usize> From<Text<MIN, MAX>> for String {
    fn from(text: Text<MIN, MAX>) -> Self {
        text.0
    }
}

impl<const MIN: u32, const MAX: u32> TryFrom<i64> for Number<MIN, MAX> {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        let fitting = u32::try_from(number).ok().filter(|number| (MIN..=MAX).contains(number));
        fitting.map(Self).ok_or_else(|| format!("must be from {MIN} to {MAX}, not {number}"))
    }
}

impl<const MIN: u32, const MAX: u32> Number<MIN, MAX> {
    pub fn get(self) -> u32 {
        self.0
    }
}

/// A name for people to read: one line of 1 to 200 characters.
#[derive(Deserialize)]
#[serde(try_from = "Text<1, 200>")]
pub struct Label(String);

impl TryFrom<Text<1, 200>> for Label {
    type Error = &'static str;

    fn try_from(Text(text): Text<1, 200>) -> Result<Self, Self::Error> {
        if text.contains(char::is_control) { Err("must not hold control characters") } else { Ok(Self(text)) }
    }
}

impl From<Label> for String {
    fn from(label: Label) -> Self {
        label.0
    }
}
