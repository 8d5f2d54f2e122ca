//! Whether two subschemas say the same in the same words. That settles most of a comparison, and
//! all that has not changed, whatever its keywords.

use super::{
    prover::Prover,
    rules::{Id, Rules},
};

impl Prover<'_> {
    pub fn is_same(&mut self, one: Id, other: Id) -> bool {
        if one == other {
            return true;
        }
        if let Some(known) = self.sameness.get(&(one, other)).filter(|_| self.spend(1)) {
            return known.is_ok();
        }
        let (left, right) = (&self.table[one], &self.table[other]);
        if !self.spend(1 + left.node.size_bytes.min(right.node.size_bytes) / 32)
            || !have_same_rules(left, right)
        {
            return false;
        }
        let mark = self.sameness.open((one, other));
        let mut pairs = children(left).zip(children(right));
        let is_same = self.deeper(|prover| pairs.all(|(one, other)| prover.is_same(one, other)));
        let result = is_same.filter(|same| *same).map(drop).ok_or(());
        self.sameness.settle((one, other), mark, result);
        result.is_ok()
    }
}

fn have_same_rules(one: &Rules, other: &Rules) -> bool {
    let lengths = |of: &Rules| [&of.all, &of.any, &of.one, &of.tuple].map(Vec::len);
    let have_same_values = match (&one.values, &other.values) {
        (Some(one), Some(other)) => one.keys().eq(other.keys()),
        (one, other) => one.is_none() && other.is_none(),
    };
    one.types == other.types
        && lengths(one) == lengths(other)
        && have_same_values
        && one.limits == other.limits
        && one.required == other.required
        && one.needs == other.needs
        && one.properties.keys().eq(other.properties.keys())
        && one.patterns.keys().eq(other.patterns.keys())
        && one.single.keys().eq(other.single.keys())
        && (one.dependent.iter().map(|it| it.0)).eq(other.dependent.iter().map(|it| it.0))
}

fn children<'r>(of: &'r Rules) -> impl Iterator<Item = Id> + 'r {
    let listed = [&of.all, &of.any, &of.one, &of.tuple].into_iter().flatten();
    let named = of
        .properties
        .values()
        .chain(of.patterns.values())
        .chain(of.single.values());
    listed
        .chain(named)
        .copied()
        .chain(of.dependent.iter().map(|it| it.1))
}
