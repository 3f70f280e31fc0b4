//! Gets a request its verdict, with the slow parts of that kept off the threads that serve calls.

use std::sync::Arc;

use super::{
    Workspace, directory,
    judge::{Allowed, Case},
    profile::Profile,
    request::Request,
    sessions::{SessionState, SessionTurn},
};
use crate::{
    blocking::on_disk,
    error::{Error, Reason},
    policy::{Permit, Policy},
};

impl Workspace {
    /// The verdict that a command would get. `policy` stands in for the configured one.
    pub async fn check(&self, request: Request, policy: Option<&Policy>) -> Result<Permit, Error> {
        let _memory = self.shared.budget.reserve(request.size())?;
        let request = request.validate()?;
        let profile = self.profile();
        let state = match &request.session_id {
            Some(id) => self.sessions.state_of(id),
            None => Arc::default(),
        };
        let case = Case {
            profile: &profile,
            policy: policy.unwrap_or(&profile.policy),
            request: &request,
            session: &state,
            directory: self.directory_for(&profile, &request, &state, None).await?,
            is_job: false,
        };
        Ok(self.judge(case).await?.permit)
    }

    /// If it is the session's own directory that cannot be used, `turn`'s session loses it.
    pub(super) async fn directory_for(
        &self,
        profile: &Profile,
        request: &Request,
        state: &SessionState,
        turn: Option<&SessionTurn>,
    ) -> Result<String, Error> {
        let asked = request.working_directory.as_deref();
        let Some(directory) = asked.or(state.directory.as_deref()) else {
            return directory::resolve(None, &profile.roots);
        };
        let error = match on_disk(|| directory::resolve(Some(directory), &profile.roots)).await {
            Ok(resolved) => return Ok(resolved),
            Err(error) => error,
        };
        let is_unusable = matches!(
            error.reason,
            Reason::DirectoryMissing | Reason::DirectoryOutsideRoots
        );
        match turn {
            Some(turn) if is_unusable && asked.is_none() => Err(turn.lose_directory(&error)),
            _ => Err(error),
        }
    }

    pub(super) async fn judge(&self, case: Case<'_>) -> Result<Allowed, Error> {
        let lanes = &self.shared.request_lanes;
        lanes.analyse(case.size(), || case.judge()).await
    }
}

/// The verdict of a profile on a request, for use with no server.
pub fn check_offline(profile: &Arc<Profile>, request: Request) -> Result<Permit, Error> {
    let request = request.validate()?;
    let case = Case {
        profile,
        policy: &profile.policy,
        request: &request,
        session: &SessionState::default(),
        directory: directory::resolve(request.working_directory.as_deref(), &profile.roots)?,
        is_job: false,
    };
    Ok(case.judge()?.permit)
}
