//! Why a subscription's stream ends, and what follows from each reason.

use crate::text_enum;

text_enum! {
    /// The names are stored.
    Ending {
        CommitTimeout = "commit_timeout",
        StreamLimit = "stream_limit",
        StreamTimeout = "stream_timeout",
        CursorReset = "cursor_reset",
        Repartitioned = "repartitioned",
        Changed = "changed",
        KeepAliveLimit = "keep_alive_limit",
        HandOverOverdue = "hand_over_overdue",
        Disconnected = "disconnected",
        NoPartitions = "no_partitions",
        Blocked = "blocked",
        Forbidden = "forbidden",
        Deleted = "deleted",
        Shutdown = "shutdown",
        NodeLost = "node_lost",
        StorageFault = "storage_fault",
        Left = "left",
        EndReached = "end_reached",
    }
}

impl Ending {
    /// For the closing line, and for a commit that comes too late.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::CommitTimeout => "Commit timeout reached",
            Self::StreamLimit => "All events of the stream limit are committed",
            Self::StreamTimeout => "Stream timeout reached",
            Self::CursorReset => "Resetting subscription cursors",
            Self::Repartitioned => "An event type was repartitioned",
            Self::Changed => "The subscription's filter or delivery was changed",
            Self::KeepAliveLimit => "Keep-alive limit reached",
            Self::HandOverOverdue => "A partition was not committed in time for its hand-over",
            Self::Disconnected => "The client disconnected",
            Self::NoPartitions => "The stream had no partition for twice its commit timeout",
            Self::Blocked => "Consumption is blocked",
            Self::Forbidden => "Its caller lost the right to read",
            Self::Deleted => "The subscription was deleted",
            Self::Shutdown => "Its node was shut down",
            Self::NodeLost => "Its node died or lost its lease",
            Self::StorageFault => "Its node could not reach the log or the store",
            Self::Left => "It was ended by a DELETE",
            Self::EndReached => "The end that was asked for is reached",
        }
    }

    pub fn has_closing_line(self) -> bool {
        matches!(
            self,
            Self::CommitTimeout
                | Self::StreamLimit
                | Self::StreamTimeout
                | Self::CursorReset
                | Self::Repartitioned
                | Self::Changed
                | Self::Blocked
                | Self::EndReached
        )
    }

    /// Whether events left uncommitted count against the consumer, towards a dead letter.
    pub fn blames_consumer(self) -> bool {
        !matches!(
            self,
            Self::Blocked
                | Self::Forbidden
                | Self::Changed
                | Self::Deleted
                | Self::Shutdown
                | Self::NodeLost
                | Self::StorageFault
                | Self::Left
        )
    }
}
