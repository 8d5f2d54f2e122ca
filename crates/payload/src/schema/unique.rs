//! `uniqueItems` in time that is linear in the array's text.
//!
//! The validator's own hash leaves out an array's brackets and an integer's last digits. So it
//! compares each of `[[],[]]`, `[[[]]]` and so on with every other, which no step counts.

use std::{
    collections::HashSet,
    hash::{BuildHasher, Hash, Hasher, RandomState},
};

use jsonschema::json::{Array, JsonText, JsonTextNode, Node, Object};

/// Up to this length the validator compares each pair, and hashes nothing.
const SHORT: usize = 15;

pub fn is_unique<'a>(array: &impl Array<'a, JsonText, Node = JsonTextNode<'a>>) -> bool {
    if array.len() <= SHORT {
        return array.is_unique();
    }
    let keys = RandomState::new();
    let mut seen = HashSet::with_capacity(array.len());
    array.elements().enumerate().all(|(index, item)| {
        // The keys are random, so a sender cannot make different values share a hash.
        seen.insert(hash(item, &keys)) || {
            let value = item.to_value();
            let mut earlier = array.elements().take(index);
            !earlier.any(|other| other.equals_value(&value))
        }
    })
}

/// The same for equal values: `1` and `1.0`, or objects in any order.
fn hash(value: JsonTextNode<'_>, keys: &RandomState) -> u64 {
    if let Some(text) = value.as_string() {
        keys.hash_one((b'"', text))
    } else if let Some(number) = value.as_number() {
        let double = number.as_f64().unwrap_or_default();
        let whole = (number.as_u64().map(i128::from))
            .or_else(|| number.as_i64().map(i128::from))
            .or_else(|| (double.fract() == 0.0 && double.abs() < 1e20).then_some(double as i128));
        keys.hash_one((b'0', whole.ok_or(double.to_bits())))
    } else if let Some(array) = value.as_array() {
        let mut hasher = keys.build_hasher();
        b'['.hash(&mut hasher);
        for item in array.elements() {
            hasher.write_u64(hash(item, keys));
        }
        hasher.finish()
    } else if let Some(object) = value.as_object() {
        let members = object.members();
        let hashes = members.map(|(name, value)| keys.hash_one((b':', name, hash(value, keys))));
        keys.hash_one((b'{', hashes.fold(0, u64::wrapping_add)))
    } else {
        keys.hash_one((b'n', value.as_boolean()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_arrays_are_judged_as_short_ones_and_only_equal_values_share_a_hash() {
        let values = r#"null true false 0 -0 0.0 1 1.0 1e0 -1 -1.0 1.5 15e-1 1e30 1e31 "" "1" "a"
            "\u0061" 9007199254740992 9007199254740993 9007199254740992.0 18446744073709551615
            18446744073709551614 18446744073709551616.0 -9223372036854775808 -9223372036854775808.0
            [] [[]] [[],[]] [[[]]] [1,2] [2,1] [[1],2] [1.0,2] {} {"a":1,"b":2} {"b":2.0,"a":1}
            {"a":2,"b":1} {"a":[]} {"a":[[]]}"#;
        let padding: String = (0..SHORT).map(|n| format!(",\"pad {n}\"")).collect();
        let judge = |text: String| {
            let document = JsonText::parse(text.as_bytes()).unwrap();
            let array = document.root().as_array().unwrap();
            let keys = RandomState::new();
            let hashes: HashSet<u64> = array.elements().map(|item| hash(item, &keys)).collect();
            (is_unique(&array), hashes.len() == array.len())
        };
        for left in values.split_whitespace() {
            for right in values.split_whitespace() {
                let (differ, _) = judge(format!("[{left},{right}]"));
                let long = judge(format!("[{left}{padding},{right}]"));
                assert_eq!(long, (differ, differ), "{left} and {right}");
            }
        }
    }
}
