//! The RPC handlers. The JSON interface calls them too.

mod convert;
mod events;
mod jobs;
mod terminal;

use std::sync::Arc;

pub use convert::seconds;
use futures_util::{Stream, StreamExt, stream::BoxStream};
use tonic::{Request, Response, Status};

use super::Authenticator;
use crate::engine::{Caller, Engine, Reason, Role};

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

pub struct Services {
    pub engine: Arc<Engine>,
    pub authenticator: Arc<Authenticator>,
}

/// Splits a request into its message and the caller that the router has authenticated.
fn open<T>(request: Request<T>) -> Result<(T, Caller), Status> {
    let (_, mut extensions, message) = request.into_parts();
    Ok((
        message,
        extensions
            .remove()
            .ok_or_else(|| Status::internal("The call was not authenticated."))?,
    ))
}

impl Services {
    fn open_as_admin<T>(&self, request: Request<T>, method: &str) -> Result<(T, Caller), Status> {
        let (message, caller) = open(request)?;
        if caller.role != Role::Admin {
            let error = Reason::WrongRole.because(format!("{method} needs the admin token."));
            self.engine
                .records
                .refused_action(&caller, method, None, &error);
            return Err(error.into());
        }
        Ok((message, caller))
    }

    /// Ends a watch when the server drains, with the code that tells a client to connect again.
    fn until_drained<T: Send + 'static>(
        &self,
        updates: impl Stream<Item = T> + Send + 'static,
    ) -> Reply<Replies<T>> {
        let updates = updates
            .map(Ok)
            .take_until(self.engine.draining.clone().cancelled_owned());
        let farewell = async {
            Err(Reason::Draining
                .because("The server is shutting down.")
                .into())
        };
        Ok(Response::new(
            updates.chain(futures_util::stream::once(farewell)).boxed(),
        ))
    }
}
