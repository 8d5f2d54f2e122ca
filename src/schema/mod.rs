//! JSON Schema: what is accepted, what events are checked against, and how it may change. Pure.
