//! Which partition an event goes to.
