//! Which changes of schema an event type accepts.

use super::{event_type::CompatibilityMode, text_enum};

text_enum! {
    /// Nakadi's three modes, and those that Rioni adds. A transitive one compares a new schema with
    /// every earlier version, and not only with the latest.
    CompatibilityRule {
        Compatible = "compatible",
        Forward = "forward",
        None = "none",
        Backward = "backward",
        CompatibleTransitive = "compatible_transitive",
        ForwardTransitive = "forward_transitive",
        BackwardTransitive = "backward_transitive",
    }
}

impl From<CompatibilityMode> for CompatibilityRule {
    fn from(mode: CompatibilityMode) -> Self {
        match mode {
            CompatibilityMode::Compatible => Self::Compatible,
            CompatibilityMode::Forward => Self::Forward,
            CompatibilityMode::None => Self::None,
        }
    }
}

impl CompatibilityRule {
    /// The strictest of Nakadi's modes whose promise it keeps. Nakadi's clients fail on any other.
    pub fn mode(self) -> CompatibilityMode {
        match self {
            Self::Compatible | Self::CompatibleTransitive => CompatibilityMode::Compatible,
            Self::Forward | Self::ForwardTransitive => CompatibilityMode::Forward,
            Self::None | Self::Backward | Self::BackwardTransitive => CompatibilityMode::None,
        }
    }

    /// `None` if the mode says it all.
    pub fn beyond_mode(self) -> Option<Self> {
        (Self::from(self.mode()) != self).then_some(self)
    }

    /// Whether readers with the old schema must be able to read new events.
    pub fn is_forward(self) -> bool {
        self.mode() != CompatibilityMode::None
    }

    /// Whether readers with the new schema must be able to read old events.
    pub fn is_backward(self) -> bool {
        self != Self::None && self.mode() != CompatibilityMode::Forward
    }

    pub fn is_transitive(self) -> bool {
        self != Self::Backward && self.beyond_mode().is_some()
    }

    /// The rule after an update that sends these two members. A client may send back what it has
    /// read, with or without the member that it does not know, so only what differs counts.
    pub fn updated(self, mode: Option<Self>, rule: Option<Self>) -> Self {
        let mode = mode.filter(|mode| *mode != self.mode().into());
        let rule = rule.filter(|rule| *rule != self);
        rule.or(mode).unwrap_or(self)
    }
}

#[cfg(test)]
mod tests {
    use super::CompatibilityRule::{self, Backward, Compatible, Forward, ForwardTransitive};

    #[test]
    fn sending_back_what_was_read_changes_no_rule() {
        for &rule in CompatibilityRule::ALL {
            for member in [None, rule.beyond_mode()] {
                assert_eq!(rule.updated(Some(rule.mode().into()), member), rule);
            }
        }
    }

    #[test]
    fn the_member_that_differs_decides() {
        let off = CompatibilityRule::None;
        for (stored, mode, rule, expected) in [
            (Backward, Some(Forward), Some(Backward), Forward),
            (Backward, Some(off), Some(off), off),
            (Forward, Some(Backward), None, Backward),
            (ForwardTransitive, Some(Compatible), None, Compatible),
            (ForwardTransitive, None, Some(Forward), Forward),
        ] {
            assert_eq!(stored.updated(mode, rule), expected);
        }
    }
}
