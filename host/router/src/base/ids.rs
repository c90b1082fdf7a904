//! Ids. Each kind is a type, so that one cannot be taken for another.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(u64);

        impl From<u64> for $name {
            fn from(number: u64) -> Self {
                Self(number)
            }
        }

        impl From<$name> for u64 {
            fn from(id: $name) -> Self {
                id.0
            }
        }
    )*};
}

ids! {
    ClientId,
    CallId,
    /// One load of a plugin.
    GenerationId,
    /// One run of a job, in one generation.
    JobId,
    /// One piece of work for the store.
    StoreId,
    /// One link to another host.
    PeerId,
    /// The shell's own number for an offer of builds.
    OfferId,
    /// A generation's own number for a call, request, child or subscription that it began.
    ExchangeId,
}

/// Something that a generation has asked for, and under which it expects the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PluginRequest {
    pub generation: GenerationId,
    pub id: ExchangeId,
}

/// Gives rising numbers, so that the lower of two ids is the older.
#[derive(Default)]
pub struct Ids(u64);

impl Ids {
    pub fn issued(&self) -> u64 {
        self.0
    }

    pub fn next<Id: From<u64>>(&mut self) -> Id {
        self.0 += 1;
        self.0.into()
    }
}
