//! Which single values the operator's deserializer, Jackson with fabric8's additions, throws on.

/// Jackson reads 1,000 levels, and the list that the operator starts with takes two of them.
const MAX_DEPTH: usize = 998;

/// What limits one value.
#[derive(Clone, Copy)]
pub enum ValueRule {
    /// The CRDs take 64 bits. Where they also take text, as for a port's name, any text is readable.
    Int32,
    /// A volume's `mode` or `defaultMode`.
    FileMode,
    /// The CRDs take any text, and so does the operator, unless it is empty.
    Quantity,
    /// A `flinkConfiguration`, for which newer CRDs take anything.
    Configuration,
    /// Any JSON that is not nested too deeply.
    FreeForm,
}

impl ValueRule {
    /// What is wrong with this value, which `depth` maps and lists enclose.
    pub fn problem(self, json: &str, depth: usize) -> Option<&'static str> {
        const TOO_LARGE: &str = "does not fit a 32-bit integer";
        match self {
            _ if json == "null" => None,
            Self::Int32 => is_past_32_bits(json).then_some(TOO_LARGE),
            Self::FileMode => (is_past_32_bits(json) && !passes_as_octal(json)).then_some(TOO_LARGE),
            Self::Quantity => (json == r#""""#).then_some("is an empty quantity"),
            Self::Configuration if !json.starts_with('{') => Some("is not a map"),
            Self::Configuration | Self::FreeForm => {
                is_deeper_than(json, MAX_DEPTH - depth).then_some("is nested too deeply")
            }
        }
    }
}

/// Whether the number is outside 32 bits.
/// It is read as a float, because the API server also takes `3e9`, and stores it as an integer.
fn is_past_32_bits(json: &str) -> bool {
    json.parse().is_ok_and(|number: f64| number < f64::from(i32::MIN) || number > f64::from(i32::MAX))
}

/// Whether fabric8 reads this file mode as a small octal number.
///
/// It looks anywhere in a file mode for a zero with octal digits after it, and then reads only those digits.
fn passes_as_octal(number: &str) -> bool {
    let stored = number
        .parse::<i64>()
        .map_or_else(|_| format!("{:.0}", number.parse::<f64>().unwrap_or_default()), |integer| integer.to_string());
    let mut octal_runs = stored.split(|digit: char| !digit.is_digit(8));
    let after_zero = octal_runs.find_map(|run| Some(run.split_once('0')?.1).filter(|digits| !digits.is_empty()));
    after_zero.is_some_and(|digits| i32::from_str_radix(digits, 8).is_ok())
}

/// Whether `json` has more than `limit` levels. Counts brackets itself, because `serde_json` stops at 128 levels.
fn is_deeper_than(json: &str, limit: usize) -> bool {
    // These two tests are much faster than the loop, and nearly every value ends here.
    if json.len() <= 2 * limit || json.matches('{').count() + json.matches('[').count() <= limit {
        return false;
    }
    let mut depth = 0_usize;
    let mut in_string = false;
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => {
                // Skips the escaped character, which may be a quote.
                bytes.next();
            }
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > limit {
            return true;
        }
    }
    false
}
