//! The first and last steps that handlers have in common.

use std::sync::Arc;

use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use tonic::{Request, Response, Status};

use crate::{
    api::{
        call::{Call, extension},
        proto as pb,
        services::Services,
    },
    blocking::on_disk,
    caller::Role,
    error::{Error, Reason},
    workspace,
};

pub type Reply<T> = Result<Response<T>, Status>;
pub type Replies<T> = BoxStream<'static, Result<T, Status>>;

/// Splits a request into its message and its authenticated call.
pub fn open<T>(request: Request<T>) -> Result<(T, Arc<Call>), Error> {
    let call = extension(request.extensions())?;
    Ok((request.into_inner(), call))
}

/// For a request that goes straight to a workspace, which reserves its memory from then on.
pub fn open_command(
    request: Request<pb::ExecuteRequest>,
) -> Result<(workspace::Request, Arc<Call>), Error> {
    let (message, call) = open(request)?;
    let request = message.try_into()?;
    call.release_request();
    Ok((request, call))
}

impl Services {
    pub(super) async fn open_as_admin<T>(
        &self,
        request: Request<T>,
        method: &str,
    ) -> Result<(T, Arc<Call>), Error> {
        let (message, call) = open(request)?;
        if call.caller.role != Role::Admin {
            let error = Reason::WrongRole.because(format!("{method} needs the admin token."));
            let records = self.host.records();
            on_disk(|| records.action_refused(&call.caller, method, None, &error)).await;
            return Err(error);
        }
        Ok((message, call))
    }

    /// Sends `updates` until the caller's credential ends, or the server drains. The code for that
    /// tells a client to connect again.
    pub(super) fn watch<T: Send + 'static>(
        &self,
        call: &Call,
        updates: impl Stream<Item = T> + Send + 'static,
    ) -> Reply<Replies<T>> {
        let validity = call.caller.validity.clone();
        let draining = self.host.draining().clone();
        let state = (updates.boxed(), validity, draining);
        let replies = stream::try_unfold(state, async |(mut updates, validity, draining)| {
            let update = tokio::select! {
                // In this order, nothing that came after the end is sent.
                biased;
                error = validity.ended() => return Err(error.into()),
                () = draining.cancelled() => {
                    return Err(Reason::Draining.because("The server is shutting down.").into());
                }
                update = updates.next() => update,
            };
            Ok(update.map(|update| (update, (updates, validity, draining))))
        });
        Ok(Response::new(replies.boxed()))
    }
}
