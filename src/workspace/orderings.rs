//! Tests of [`Workspace::run`]: what happens when things come in each order. No process is started.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use futures_util::FutureExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{mpsc, watch};

use super::{
    Completed, Portion, Profile, Request, Shared, Snapshot, Ticket, Workspace,
    fake::{FakeProcess, FakeSpawner, Step},
    jobs::Cursor,
};
use crate::{
    caller::Caller,
    command::{Outcome, StartError},
    config::Config,
    error::Reason,
    policy::Invocation,
    records::{Decision, Records},
    site::{Containment, Site},
};

struct Bench {
    workspace: Arc<Workspace>,
    launches: mpsc::UnboundedReceiver<FakeProcess>,
    snapshots: watch::Sender<Snapshot>,
    site: Site,
    _folder: TempDir,
}

fn snapshot(config: &Value, site: &Site) -> Snapshot {
    let config = Config::parse(&config.to_string()).unwrap();
    Snapshot {
        profile: Arc::new(Profile::new(config, site, None).unwrap()),
        error: None,
    }
}

fn line(text: &str) -> Request {
    Request::new(Invocation::Line(text.to_owned()))
}

fn in_session(text: &str) -> Request {
    Request {
        session_id: Some("s".to_owned()),
        ..line(text)
    }
}

fn with_id(text: &str) -> Request {
    Request {
        request_id: Some("id".to_owned()),
        ..line(text)
    }
}

async fn result(mut ticket: Ticket) -> Arc<Completed> {
    ticket.answer().await.unwrap()
}

async fn refusal(mut ticket: Ticket) -> Reason {
    ticket.answer().await.unwrap_err().reason
}

impl Bench {
    fn new(config: Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let site = Site {
            config: root.join("terminal.json"),
            state: root.join("state"),
            workspace: root.join("workspace"),
            cache: root.join("cache"),
            temporary: None,
            secrets: Vec::new(),
            guarded: Vec::new(),
            containment: Containment::Workers,
        };
        site.make_folders().unwrap();
        let snapshots = watch::Sender::new(snapshot(&config, &site));
        let records = Records::open(&site.state, None).unwrap();
        let shared = Arc::new(Shared::new(records, site.state.clone(), None));
        shared.resize(&snapshots.borrow().profile.config);
        let (spawner, launches) = FakeSpawner::new();
        let spawner = Arc::new(spawner);
        Self {
            workspace: Workspace::start(
                "test",
                &site.state,
                snapshots.subscribe(),
                spawner,
                shared,
            ),
            launches,
            snapshots,
            site,
            _folder: folder,
        }
    }

    fn reconfigure(&self, config: Value) {
        self.snapshots.send_replace(snapshot(&config, &self.site));
    }

    async fn execute(&self, request: Request) -> Ticket {
        self.execute_as(request, Caller::local("test")).await
    }

    async fn execute_as(&self, request: Request, caller: Caller) -> Ticket {
        self.workspace.execute(request, caller).await.unwrap()
    }

    async fn launched(&mut self) -> FakeProcess {
        self.launches.recv().await.unwrap()
    }

    /// Starts a command that holds a worker until its process is told to exit.
    async fn occupy(&mut self) -> (Ticket, FakeProcess) {
        (self.execute(line("occupy")).await, self.launched().await)
    }

    async fn approve_first(&self) {
        let mut list = self.workspace.approvals.subscribe();
        let pending = list.wait_for(|pending| !pending.is_empty()).await.unwrap();
        pending[0].answer(Decision::AllowOnce).unwrap();
    }

    /// Also asserts that everything that commands held has been given back.
    async fn assert_no_further_launch(&mut self) {
        self.workspace.until_idle().await;
        assert!(self.launches.try_recv().is_err());
        let shared = &self.workspace.shared;
        assert_eq!(shared.worker_slots.usage(), Default::default());
        assert_eq!(shared.job_slots.usage(), Default::default());
        assert_eq!(shared.budget.used(), 0);
    }

    fn audited_events(&self) -> Vec<String> {
        let log = fs::read_to_string(self.site.state.join("audit.jsonl")).unwrap();
        let event = |line| serde_json::from_str::<Value>(line).unwrap()["event"].take();
        let events = log.lines().skip(1).map(event);
        events
            .map(|event| event.as_str().unwrap().to_owned())
            .collect()
    }

    fn make_folder(&self, name: &str) -> PathBuf {
        let path = self.site.workspace.join(name);
        fs::create_dir(&path).unwrap();
        path
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_command_is_recorded_before_it_starts_and_before_it_answers() {
    let mut bench = Bench::new(json!({}));
    let ticket = bench.execute(line("first")).await;
    let process = bench.launched().await;
    assert_eq!(bench.audited_events(), ["start"]);

    process.take([Step::Write("hello"), Step::Exit]);
    assert_eq!(result(ticket).await.output.contents()[0], b"hello");
    assert_eq!(bench.audited_events(), ["start", "end"]);
    bench.assert_no_further_launch().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_is_passed_on_only_when_its_result_has_been_taken() {
    let mut bench = Bench::new(json!({"workers": 1}));
    let (mut first, process) = bench.occupy().await;
    let _second = bench.execute(line("second")).await;
    process.take([Step::Exit]);
    first.answer().await.unwrap();
    assert_eq!(bench.workspace.shared.worker_slots.usage().queued, 1);

    drop(first);
    assert_eq!(bench.launched().await.line(), "second");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_who_leaves_as_a_slot_comes_free_runs_nothing() {
    let mut bench = Bench::new(json!({"workers": 1}));
    let (mut first, process) = bench.occupy().await;
    let queued = bench.execute(line("queued")).await;
    process.take([Step::Exit]);
    first.answer().await.unwrap();
    drop(queued);
    drop(first);
    bench.assert_no_further_launch().await;
    assert_eq!(bench.audited_events(), ["start", "end", "refusal"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_forbidden_while_it_waits_does_not_run() {
    let mut bench = Bench::new(json!({"workers": 1}));
    let (first, process) = bench.occupy().await;
    let forbidden = bench.execute(line("forbidden")).await;
    let control = bench.execute(line("control")).await;
    bench.reconfigure(json!({"commandBlacklist": ["forbidden"]}));
    process.take([Step::Exit]);
    result(first).await;

    assert_eq!(refusal(forbidden).await, Reason::Blacklisted);
    let process = bench.launched().await;
    assert_eq!(process.line(), "control");
    process.take([Step::Exit]);
    result(control).await;
    bench.assert_no_further_launch().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queued_command_that_comes_to_need_approval_gives_its_worker_back() {
    let mut bench = Bench::new(json!({"workers": 1}));
    let (first, process) = bench.occupy().await;
    let needs_approval = bench.execute(line("unlisted")).await;
    let listed = bench.execute(line("listed")).await;
    bench.reconfigure(json!({"requireCommandConfirmation": true, "commandWhitelist": ["listed"]}));
    process.take([Step::Exit]);
    result(first).await;

    let process = bench.launched().await;
    assert_eq!(process.line(), "listed");
    process.take([Step::Exit]);
    result(listed).await;
    bench.approve_first().await;
    bench.launched().await.take([Step::Exit]);
    assert!(result(needs_approval).await.success());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_directory_that_becomes_a_link_during_approval_is_refused() {
    let config = json!({"requireCommandConfirmation": true});
    for (target, reloads) in [("/usr", false), ("other", false), ("other", true)] {
        let mut bench = Bench::new(config.clone());
        let directory = bench.make_folder("approved");
        bench.make_folder("other");
        let request = Request {
            working_directory: Some("approved".to_owned()),
            ..line("ls")
        };
        let ticket = bench.execute(request).await;
        let mut list = bench.workspace.approvals.subscribe();
        list.wait_for(|pending| !pending.is_empty()).await.unwrap();

        fs::remove_dir(&directory).unwrap();
        std::os::unix::fs::symlink(target, &directory).unwrap();
        if reloads {
            bench.reconfigure(config.clone());
        }
        bench.approve_first().await;
        assert_eq!(refusal(ticket).await, Reason::DirectoryOutsideRoots);
        bench.assert_no_further_launch().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_runs_its_calls_as_they_came_and_closes_in_its_turn() {
    let mut bench = Bench::new(json!({}));
    let folder = bench.make_folder("app");
    let moving = Request {
        working_directory: Some("app".to_owned()),
        ..in_session("first")
    };
    let mut tickets = vec![bench.execute(moving).await];
    tickets.push(bench.execute(in_session("second")).await);
    bench.workspace.close_session("s").await.unwrap();
    tickets.push(bench.execute(in_session("third")).await);

    let workspace = bench.site.workspace.clone();
    let expected = [
        ("first", &folder),
        ("second", &folder),
        ("third", &workspace),
    ];
    for (ticket, (line, directory)) in tickets.into_iter().zip(expected) {
        let process = bench.launched().await;
        assert_eq!(process.line(), line);
        assert_eq!(process.command.directory, directory.to_str().unwrap());
        assert!(bench.launches.is_empty());
        process.take([Step::Exit]);
        assert_eq!(result(ticket).await.notes, [""; 0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeat_joins_a_command_that_has_outlived_its_caller() {
    let mut bench = Bench::new(json!({}));
    drop(bench.execute(with_id("once")).await);
    let process = bench.launched().await;
    let during = bench.execute(with_id("once")).await;
    process.take([Step::Write("only"), Step::Exit]);
    let during = result(during).await;
    let after = result(bench.execute(with_id("once")).await).await;
    assert!(during.success() && Arc::ptr_eq(&during, &after));
    bench.assert_no_further_launch().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_id_is_free_after_a_failed_start_but_not_after_a_panic() {
    let mut bench = Bench::new(json!({}));
    let ticket = bench.execute(with_id("once")).await;
    let shortage = StartError::Resources("no room".to_owned());
    bench.launched().await.take([Step::FailToStart(shortage)]);
    assert_eq!(refusal(ticket).await, Reason::HostExhausted);

    let ticket = bench.execute(with_id("once")).await;
    bench.launched().await.take([Step::Panic]);
    assert_eq!(refusal(ticket).await, Reason::Internal);
    assert_eq!(
        refusal(bench.execute(with_id("once")).await).await,
        Reason::Internal
    );
    bench.assert_no_further_launch().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_detached_command_answers_first_and_gives_its_job_the_rest() {
    for ends_at_once in [false, true] {
        let mut bench = Bench::new(json!({}));
        let request = Request {
            keep_background: true,
            ..line("server")
        };
        let ticket = bench.execute(request).await;
        let process = bench.launched().await;
        process.take([Step::Write("before"), Step::Detach, Step::Write("after")]);
        if ends_at_once {
            process.take([Step::Exit]);
        }
        let first = result(ticket).await;
        assert_eq!(first.output.contents()[0], b"before");
        assert_eq!(bench.workspace.shared.worker_slots.usage().busy, 0);

        if !ends_at_once {
            process.take([Step::Exit]);
        }
        bench.assert_no_further_launch().await;
        let job = bench.workspace.job(first.job_id.as_ref().unwrap()).unwrap();
        let reading = job.read(Cursor::default(), Portion::Next(100)).unwrap();
        assert!(reading.streams[0] == b"after" && reading.result.is_some());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_exists_when_its_start_is_answered_and_holds_up_no_session() {
    let mut bench = Bench::new(json!({}));
    let workspace = bench.workspace.clone();
    let mut starting = Box::pin(workspace.start_job(in_session("job"), Caller::local("test")));
    assert!(starting.as_mut().now_or_never().is_none());
    let job = bench.launched().await;
    job.take([Step::Start]);
    assert!(workspace.job(&starting.await.unwrap()).is_ok());

    let _next = bench.execute(in_session("next")).await;
    assert_eq!(bench.launched().await.line(), "next");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wait_ends_with_the_deadline_the_credential_or_the_server() {
    let mut bench = Bench::new(json!({"workers": 1}));
    let (running, _process) = bench.occupy().await;

    let hurried = Caller {
        deadline: Some(tokio::time::Instant::now() + Duration::from_millis(10)),
        ..Caller::local("test")
    };
    let late = bench.execute_as(line("late"), hurried).await;
    assert_eq!(refusal(late).await, Reason::DeadlineBeforeStart);

    let caller = Caller::local("test");
    let revoked = bench.execute_as(line("revoked"), caller.clone()).await;
    caller.validity.revoke();
    assert_eq!(refusal(revoked).await, Reason::Unauthenticated);

    let drained = bench.execute(line("drained")).await;
    bench.workspace.shared.draining.cancel();
    assert_eq!(refusal(drained).await, Reason::Draining);

    bench.workspace.stop_all();
    assert_eq!(result(running).await.exit.outcome, Outcome::Stopped);
    bench.assert_no_further_launch().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_with_no_time_left_is_not_recorded_as_a_start() {
    let mut bench = Bench::new(json!({}));
    let late = Caller {
        deadline: Some(tokio::time::Instant::now()),
        ..Caller::local("test")
    };
    let ticket = bench.execute_as(line("late"), late).await;
    assert_eq!(refusal(ticket).await, Reason::DeadlineBeforeStart);
    bench.assert_no_further_launch().await;
    assert_eq!(bench.audited_events(), ["refusal"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queued_command_does_not_start_while_the_budget_is_overdrawn() {
    let mut bench = Bench::new(json!({"workers": 1}));
    let (first, process) = bench.occupy().await;
    let queued = bench.execute(line("queued")).await;
    let budget = &bench.workspace.shared.budget;
    let unread_replies = budget.charge(budget.total());
    process.take([Step::Exit]);
    result(first).await;
    assert_eq!(refusal(queued).await, Reason::MemoryFull);
    drop(unread_replies);
    bench.assert_no_further_launch().await;
}
