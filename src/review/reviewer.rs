//! Fills the ledger: the same pass serves `check-rbac` once and the sidecar for ever.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use futures_util::{
    StreamExt, TryStreamExt,
    future::{try_join_all, try_join3},
    stream,
};

use crate::{
    k8s::{api::Api, discovery::Discovery, error::ApiError, presence, presence::ExistenceRequest, reviews},
    spec::{
        api_resources::ApiResource, names::Target, plan::RequiredPermission, probe_spec::ProbeSpec, profile::Level,
        rules::Rules,
    },
    state::{
        State,
        access::{AccessDecision, NamespaceAccess, NamespacePhase, ReviewMode},
    },
};

pub const TARGETS_AT_ONCE: usize = 16;
/// How long one sign that the API server has started vouches for its refusals.
const STARTED_HOLDS: Duration = Duration::from_secs(1);

pub struct AccessReviewer<'a> {
    api: &'a Api,
    state: &'a RefCell<State>,
    mode: ReviewMode,
    /// Called after each answer, with the number of places just finished.
    progress: &'a dyn Fn(u64),
    discovery: RefCell<Discovery>,
    /// How to look for each tenant's namespace; absent where our rights leave no way.
    existence_requests: RefCell<HashMap<Target, ExistenceRequest>>,
    seen_started: Cell<Option<Instant>>,
}

impl<'a> AccessReviewer<'a> {
    pub fn new(api: &'a Api, state: &'a RefCell<State>, mode: ReviewMode, progress: &'a dyn Fn(u64)) -> Self {
        let (discovery, existence_requests, seen_started) = Default::default();
        Self { api, state, mode, progress, discovery, existence_requests, seen_started }
    }

    /// Learns what a plan is made from: who we are, what is served, and what is granted cluster-wide.
    pub async fn begin(&self) -> Result<(), ApiError> {
        let api = self.api;
        let (identity, discovery, rules) =
            try_join3(reviews::identity(api), Discovery::read(api), reviews::rules(api, &Target::Cluster)).await?;
        self.discovery.replace(discovery);
        let mut state = self.state.borrow_mut();
        (state.identity, state.access.cluster_rules) = (Some(identity), rules);
        Ok(())
    }

    pub fn plan(&self, probe_spec: &ProbeSpec) -> anyhow::Result<()> {
        let mut state = self.state.borrow_mut();
        let plan = probe_spec.plan(
            &state.config.disk,
            &state.identity.clone().unwrap_or_default(),
            &self.discovery.borrow().api_resources,
        )?;
        self.existence_requests.borrow_mut().retain(|target, _| plan.targets.contains_key(target));
        state.access.adopt(plan);
        Ok(())
    }

    /// An API server that is still starting lists no CRDs yet, so a missing kind is worth a second look.
    pub async fn confirm_discovery(&self) -> Result<(), ApiError> {
        self.ensure_started().await?;
        self.rediscover().await.map(drop)
    }

    /// Reads discovery again, and says whether it has changed.
    pub async fn rediscover(&self) -> Result<bool, ApiError> {
        let etag = self.discovery.borrow().etag.clone();
        if Discovery::is_current(self.api, &etag).await? {
            return Ok(false);
        }
        self.ensure_started().await?;
        let mut found = Discovery::read(self.api).await?;
        let lost = {
            let served: HashSet<_> = found.api_resources.kinds.iter().map(ApiResource::resource).collect();
            self.discovery.borrow().api_resources.kinds.iter().any(|kind| !served.contains(&kind.resource()))
        };
        if lost {
            // A restarted API server lists its CRDs a moment after it calls itself ready.
            tokio::time::sleep(STARTED_HOLDS).await;
            found = Discovery::read(self.api).await?;
        }
        let changed = found.api_resources != self.discovery.borrow().api_resources;
        self.discovery.replace(found);
        Ok(changed)
    }

    /// Reviews every stale place. What was finished before a failure stays finished.
    pub async fn review_stale(&self) -> Result<(), ApiError> {
        let stale = self.state.borrow().access.stale();
        let review = |target| async move { self.review(&target).await };
        stream::iter(stale).map(Ok).try_for_each_concurrent(TARGETS_AT_ONCE, review).await
    }

    /// Asks again what is granted cluster-wide. Any change there may change every namespace.
    async fn refresh_cluster_rules(&self) -> Result<(), ApiError> {
        let rules = reviews::rules(self.api, &Target::Cluster).await?;
        let access = &mut self.state.borrow_mut().access;
        if access.cluster_rules != rules {
            access.cluster_rules = rules;
            access.targets.values_mut().skip(1).for_each(|namespace| namespace.mark_stale(ReviewMode::Listed));
        }
        Ok(())
    }

    /// One rules review, then an access review for each check that it leaves open.
    pub async fn review(&self, target: &Target) -> Result<(), ApiError> {
        let Some(mut namespace_access) = self.state.borrow().access.targets.get(target).cloned() else { return Ok(()) };
        let rules = self.rules(target, &namespace_access).await?;
        let (answers, open) =
            namespace_access.reconcile(&rules, self.mode.max(namespace_access.stale.unwrap_or(ReviewMode::Listed)));
        let changed = std::mem::replace(&mut namespace_access.answers, answers) != namespace_access.answers;
        self.settle(target, &mut namespace_access, &open).await?;

        let tenant = target.namespace().filter(|namespace| self.state.borrow().access.is_tenant(namespace));
        let existence_request =
            tenant.and_then(|namespace| presence::existence_request(namespace, &namespace_access, &rules));
        if tenant.is_some() {
            namespace_access.has_role_binding =
                rules.rules.len() > self.state.borrow().access.cluster_rules.rules.len();
        }
        // A change of permissions may mean that the namespace has come or gone.
        let unsure_of = tenant.filter(|_| changed || namespace_access.existence_checked_at.is_none());
        let presence = match (unsure_of, &existence_request) {
            (Some(namespace), Some(get @ ExistenceRequest::Get(_))) => {
                Some(presence::ask(self.api, namespace, get).await?)
            }
            (Some(_), None) => Some(NamespacePhase::Unknown),
            // A dry run is left to `look`.
            (Some(_), Some(ExistenceRequest::DryRun(_))) | (None, _) => None,
        };
        match existence_request {
            Some(existence_request) => self.existence_requests.borrow_mut().insert(target.clone(), existence_request),
            None => self.existence_requests.borrow_mut().remove(target),
        };

        namespace_access.check_for_split_rule(&rules);
        namespace_access.complete = rules.complete;
        namespace_access.reviewed = Some(Instant::now());
        self.state.borrow_mut().access.record(target, namespace_access);
        if let Some(namespace_access) = self.state.borrow_mut().access.targets.get_mut(target) {
            match presence {
                Some(presence) => namespace_access.note_presence(presence, Instant::now()),
                None => namespace_access.existence_is_stale |= unsure_of.is_some(),
            }
        }
        (self.progress)(1);
        Ok(())
    }

    /// Asks about one check. An answer that differs puts the whole place in doubt.
    pub async fn confirm(&self, target: &Target, check: usize) -> Result<(), ApiError> {
        let Some(check_set) =
            self.state.borrow().access.targets.get(target).map(|namespace_access| namespace_access.check_set.clone())
        else {
            return Ok(());
        };
        let (verdict, said) = reviews::access(self.api, target, &check_set.checks[check]).await?;
        if let Some(namespace_access) = self.state.borrow_mut().access.targets.get_mut(target) {
            if verdict != namespace_access.answers[check].verdict {
                namespace_access.mark_stale(ReviewMode::Nothing);
            } else if verdict == AccessDecision::Unknown {
                namespace_access.note_doubt(Some(ApiError::new(said)), Instant::now());
            }
        }
        Ok(())
    }

    /// Checks that a namespace exists. With no answer, what was known stands: one namespace's webhook is no outage.
    pub async fn look(&self, target: &Target) {
        let existence_request = self.existence_requests.borrow().get(target).cloned();
        let answer = match target.namespace().zip(existence_request) {
            Some((namespace, existence_request)) => presence::ask(self.api, namespace, &existence_request).await,
            None => Ok(NamespacePhase::Unknown),
        };
        if let Some(namespace_access) = self.state.borrow_mut().access.targets.get_mut(target) {
            let known = match namespace_access.presence {
                NamespacePhase::Missing if namespace_access.has_role_binding => NamespacePhase::Exists,
                known => known,
            };
            namespace_access.note_presence(answer.unwrap_or(known), Instant::now());
        }
    }

    async fn rules(&self, target: &Target, namespace_access: &NamespaceAccess) -> Result<Rules, ApiError> {
        if *target == Target::Cluster && namespace_access.reviewed.is_some() {
            self.refresh_cluster_rules().await?;
        }
        {
            let access = &self.state.borrow().access;
            if *target == Target::Cluster || access.covers(&namespace_access.check_set) {
                return Ok(access.cluster_rules.clone());
            }
        }
        let rules = reviews::rules(self.api, target).await?;
        let access = &mut self.state.borrow_mut().access;
        // Every namespace lists the cluster-wide rules too, so one that is gone here is gone everywhere.
        if access.cluster_rules.rules.iter().any(|rule| rules.rules.binary_search(rule).is_err()) {
            access.mark_stale(&Target::Cluster);
        }
        Ok(rules)
    }

    async fn settle(
        &self,
        target: &Target,
        namespace_access: &mut NamespaceAccess,
        open: &[usize],
    ) -> Result<(), ApiError> {
        let check_set = namespace_access.check_set.clone();
        // A first pass that finds only optional things unlisted is not worth the extra round trip.
        let matters = |need: &RequiredPermission| need.level == Level::Required || namespace_access.reviewed.is_some();
        if check_set.needs.iter().any(|(check, need)| open.contains(check) && matters(need)) {
            self.ensure_started().await?;
        }
        let ask = async |check: &usize| {
            let answer = reviews::access(self.api, target, &check_set.checks[*check]).await;
            (self.progress)(0);
            answer
        };
        let mut failure = None;
        for (check, (verdict, said)) in open.iter().zip(try_join_all(open.iter().map(ask)).await?) {
            namespace_access.answers[*check].verdict = verdict;
            match verdict {
                AccessDecision::Denied => namespace_access.denial_reason = said,
                AccessDecision::Unknown => failure = Some(ApiError::new(said)),
                AccessDecision::Allowed => {}
            }
        }
        namespace_access.note_doubt(failure, Instant::now());
        Ok(())
    }

    async fn ensure_started(&self) -> Result<(), ApiError> {
        if self.seen_started.get().is_none_or(|seen| seen.elapsed() > STARTED_HOLDS) {
            reviews::ensure_started(self.api).await?;
            self.seen_started.set(Some(Instant::now()));
        }
        Ok(())
    }
}
