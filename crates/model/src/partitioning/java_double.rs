//! A double as Java printed it before version 19. Those digits are not always the shortest, and
//! they decide a key's partition.

use num_bigint::BigInt;

/// The text of a finite double.
pub fn java_double(value: f64) -> String {
    let sign = if value.is_sign_negative() { "-" } else { "" };
    if value == 0.0 {
        return format!("{sign}0.0");
    }
    let binary = Binary::of(value);
    let (digits, last_place) = whole_number(value.abs(), binary).unwrap_or_else(|| digits(binary));
    let digits = digits.to_string();
    let exponent = last_place + digits.len() as i32 - 1;
    let digits = digits.trim_end_matches('0');
    match exponent {
        -3..0 => format!("{sign}0.{}{digits}", "0".repeat((-exponent - 1) as usize)),
        0..7 => format!("{sign}{}", with_point(digits, exponent as usize + 1)),
        _ => format!("{sign}{}E{exponent}", with_point(digits, 1)),
    }
}

fn with_point(digits: &str, whole_digits: usize) -> String {
    let padded = format!("{digits:0<width$}", width = whole_digits + 1);
    let (whole, fraction) = padded.split_at(whole_digits);
    format!("{whole}.{fraction}")
}

/// A double's magnitude, `odd * 2^lowest_bit`.
#[derive(Clone, Copy)]
struct Binary {
    odd: u64,
    lowest_bit: i32,
    highest_bit: i32,
    /// The next double is `2^step_bit` away.
    step_bit: i32,
}

impl Binary {
    fn of(value: f64) -> Self {
        let bits = value.abs().to_bits();
        let (biased, fraction) = ((bits >> 52) as i32, bits & ((1 << 52) - 1));
        let significand = fraction | u64::from(biased > 0) << 52;
        let step_bit = biased.max(1) - 1075;
        Self {
            odd: significand >> significand.trailing_zeros(),
            lowest_bit: step_bit + significand.trailing_zeros() as i32,
            highest_bit: step_bit + significand.ilog2() as i32,
            step_bit,
        }
    }

    /// Java's guess at the place of the first digit. It can be one too high.
    fn estimated_place(self) -> i32 {
        let significand = self.odd as f64 / (1_u64 << self.odd.ilog2()) as f64;
        let tangent = (significand - 1.5) * 0.289_529_654 + 0.176_091_259;
        (tangent + f64::from(self.highest_bit) * std::f64::consts::LOG10_2).floor() as i32
    }
}

/// A whole number below 2^63 keeps every digit but those under a quarter step.
/// Returns the digits and the power of ten of the last one.
fn whole_number(value: f64, binary: Binary) -> Option<(u64, i32)> {
    if binary.lowest_bit < 0 || binary.highest_bit > 62 {
        return None;
    }
    let dropped = (1_u64 << (binary.step_bit - 2).max(0)).ilog10();
    let unit = 10_u64.pow(dropped);
    Some(((value as u64 + unit / 2) / unit, dropped as i32))
}

/// Steele and White's method: take digits until the rest is within a margin of either neighbour.
/// Returns the digits and the power of ten of the last one.
fn digits(binary: Binary) -> (u64, i32) {
    let mut place = binary.estimated_place();
    let mut division = Division::new(binary, place);
    let mut digits = division.next_digit();
    let (mut down, mut up) = division.may_round();
    let first_place = place - i32::from(digits == 0 && !up);
    // Scientific notation always takes a second step.
    if !(-3..8).contains(&first_place) {
        (down, up) = (false, false);
    }
    while !down && !up {
        digits = digits * 10 + division.next_digit();
        place -= 1;
        (down, up) = division.may_round();
    }
    // Exactly half rounds to the even digit.
    let past_half = &division.rest * 2 + digits % 2 > &division.unit * 10;
    (digits + u64::from(up && (!down || past_half)), place)
}

/// The long division of a double by a power of ten, scaled to whole numbers.
struct Division {
    rest: BigInt,
    unit: BigInt,
    margin: BigInt,
    /// Where Java computes in `int` or `long`, whose overflow shows in the digits.
    word_bits: Option<u32>,
}

impl Division {
    fn new(binary: Binary, place: i32) -> Self {
        // Java halves the margin on both sides of a power of two.
        let margin_bit = binary.step_bit - 1 - i32::from(binary.odd == 1);
        let scale_bit = margin_bit.min(place);
        let fives = |power: i32| BigInt::from(5).pow(power.max(0).cast_unsigned());
        let five_bits = |power: i32| {
            if power > 0 {
                fives(power).bits() as i32
            } else {
                0
            }
        };
        let rest_bits = binary.highest_bit + 1 - scale_bit + five_bits(-place);
        let unit_bits = place + 1 - scale_bit + five_bits(place.max(0) + 1);
        Self {
            rest: (fives(-place) * binary.odd) << (binary.lowest_bit - scale_bit),
            unit: fives(place) << (place - scale_bit),
            margin: fives(-place) << (margin_bit - scale_bit),
            word_bits: [32, 64]
                .into_iter()
                .find(|bits| rest_bits.max(unit_bits) < *bits as i32),
        }
    }

    fn next_digit(&mut self) -> u64 {
        let digit = &self.rest / &self.unit;
        self.rest = (&self.rest - &digit * &self.unit) * 10;
        self.margin = self.wrapped(&self.margin * 10);
        u64::try_from(digit).unwrap_or_default()
    }

    /// Whether the digits so far may end as they are, and whether they may end one higher.
    fn may_round(&self) -> (bool, bool) {
        if self.margin <= BigInt::ZERO {
            return (true, true);
        }
        let reach = self.wrapped(&self.rest + &self.margin);
        (self.rest < self.margin, reach > &self.unit * 10)
    }

    fn wrapped(&self, number: BigInt) -> BigInt {
        match (self.word_bits, i128::try_from(&number)) {
            (Some(bits), Ok(small)) => (small << (128 - bits) >> (128 - bits)).into(),
            _ => number,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_print_as_on_java_17() {
        for (value, text) in [
            (0.0, "0.0"),
            (-12.25, "-12.25"),
            (0.3, "0.3"),
            (700.0, "700.0"),
            (0.002, "0.002"),
            (0.0005, "5.0E-4"),
            (1234567.0, "1234567.0"),
            (1e7, "1.0E7"),
            (-4.5e-9, "-4.5E-9"),
            (1e23, "9.999999999999999E22"),
            (8.41e21, "8.409999999999999E21"),
            (2.82879384806159e17, "2.82879384806159008E17"),
            (4611686018427387904.0, "4.6116860184273879E18"),
            (2.7199680918764634e25, "2.7199680918764634E25"),
            (5e-324, "4.9E-324"),
            (1.7976931348623157e308, "1.7976931348623157E308"),
        ] {
            assert_eq!(java_double(value), text);
        }
    }
}
