//! What the handlers of every interface share.

use std::sync::Arc;

use tokio::task::block_in_place;

use super::reply_store::ReplyStore;
use crate::{auth::Authenticator, blocking::Lanes, error::Error, host::Host, slots::Slot};

pub struct Services {
    pub host: Arc<Host>,
    pub authenticator: Arc<Authenticator>,
    pub reply_store: ReplyStore,
    reply_lanes: Lanes,
}

/// In a response's extensions, this marks a large message. Whoever encodes that must do so off the
/// threads that serve calls, give it to the [`ReplyStore`], and only then drop this.
#[derive(Clone)]
pub struct EncodingTurn {
    _slot: Arc<Slot>,
}

impl Services {
    pub fn new(host: Arc<Host>, authenticator: Arc<Authenticator>) -> Self {
        Self {
            reply_store: ReplyStore::new(host.budget().clone(), host.site().state.clone()),
            reply_lanes: Lanes::for_replies(),
            host,
            authenticator,
        }
    }

    /// Builds a reply of about `bytes`. Large ones take turns, so that however many are due, only a
    /// few exist outside the budget.
    pub async fn reply<T>(
        &self,
        bytes: usize,
        build: impl FnOnce() -> Result<T, Error>,
    ) -> Result<tonic::Response<T>, tonic::Status> {
        if self.reply_lanes.is_small(bytes) {
            return Ok(tonic::Response::new(build()?));
        }
        let slot = self.reply_lanes.enter(bytes).await;
        self.host.budget().until_not_overdrawn().await;
        let mut response = tonic::Response::new(block_in_place(build)?);
        let turn = EncodingTurn {
            _slot: Arc::new(slot),
        };
        response.extensions_mut().insert(turn);
        Ok(response)
    }

    pub fn is_small_reply(&self, bytes: usize) -> bool {
        self.reply_lanes.is_small(bytes)
    }
}
