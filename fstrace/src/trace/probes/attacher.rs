//! Attaches programs to one kernel function, by fentry where it allows that and else by kprobes.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};

use super::btf_files::BtfFile;
use super::table::KernelSlowPath;
use crate::kernel::{
    Btf, BtfFunction, CallSite, Hook, KernelFunction, KernelReader, Link, Pool, ProbeLoader,
    Program, ProgramName, ProgramSpec, Symbols, Tracefs, call_sites, return_sites,
};
use crate::model::Mechanism;

/// The symbol with which a return probe replaces a return address, in x86-64 kernels from the
/// newest to the oldest.
pub const TRAMPOLINES: [&str; 3] = [
    "arch_rethook_trampoline",
    "__kretprobe_trampoline",
    "kretprobe_trampoline",
];

/// The programs for one function.
#[derive(Clone, Copy)]
pub enum Programs {
    /// The pair that times a call, at its entry and its return.
    Call,
    AtEntry(ProgramName),
}

impl Programs {
    /// Each program, with whether it runs at the return. The return program is attached first, so
    /// that no call is seen to enter without being seen to return.
    fn in_order(self) -> Vec<(ProgramName, bool)> {
        match self {
            Self::Call => vec![
                (ProgramName::CallReturn, true),
                (ProgramName::CallEnter, false),
            ],
            Self::AtEntry(name) => vec![(name, false)],
        }
    }
}

pub struct Attacher<'a> {
    pub loader: &'a ProbeLoader,
    pub btf: &'a Arc<Btf>,
    pub btf_files: &'a [BtfFile],
    /// The layouts of requests are not to be taken from modules' BTF.
    pub calibrates: bool,
    pub symbols: &'a Symbols,
    pub memory: KernelReader<'a>,
    /// The error says why there are no kprobes.
    pub tracefs: Result<&'a Tracefs, String>,
    /// For tracepoints, which a kernel without kprobes has too.
    pub events: &'a Result<Tracefs>,
    /// The error says why fentry is not to be tried.
    pub fentry: Result<(), String>,
    pub pool: Pool,
    /// Probes on a function's return instructions are to take the place of a return probe.
    pub avoids_pools: bool,
    pub pools_made: Cell<u64>,
    pub module_btfs: HashMap<String, Option<Arc<Btf>>>,
}

/// Probes that stay attached until their links are dropped.
pub struct Attached {
    pub mechanism: Mechanism,
    pub links: Vec<Link>,
}

struct ProbedReturns {
    links: Vec<Link>,
    /// Where the entry probe that matches them belongs.
    entry: u64,
}

fn within(function: KernelFunction, address: u64) -> KernelFunction {
    KernelFunction {
        address: Some(address),
        is_within: true,
        ..function
    }
}

impl Attacher<'_> {
    /// The types of a module, or of the kernel for a function that is built in.
    pub fn btf_of(&mut self, module: Option<&str>) -> Option<Arc<Btf>> {
        let Some(module) = module else {
            return Some(Arc::clone(self.btf));
        };
        let known = self.module_btfs.entry(module.to_owned());
        known
            .or_insert_with(|| Btf::of_module(self.btf, module).map(Arc::new))
            .clone()
    }

    pub fn attach(
        &mut self,
        site: KernelFunction,
        programs: Programs,
        plan: &ProgramSpec,
    ) -> Result<Attached> {
        crate::kernel::check_constants(&plan.probe, self.btf, &self.memory)?;
        let (mechanism, links) = match self.by_fentry(site, programs, plan) {
            Ok(links) => (Mechanism::Fentry, links),
            Err(no_fentry) => {
                log::info!("{}: using kprobes, as {no_fentry:#}", site.name);
                (Mechanism::Kprobe, self.by_kprobe(site, programs, plan)?)
            }
        };
        Ok(Attached { mechanism, links })
    }

    pub fn attach_slow_path(&self, path: &KernelSlowPath, plan: &ProgramSpec) -> Result<Attached> {
        let links = self.on_call_sites(path, plan).or_else(|error| {
            // The program counts only what a path walk asks outside every call, whoever the
            // caller is.
            match self.symbols.find(path.callees.names, path.callees.module) {
                Ok(Some(callee)) if path.asks_a_server => {
                    self.by_kprobe(callee, Programs::Call, plan)
                }
                _ => Err(error),
            }
        })?;
        let mechanism = Mechanism::Kprobe;
        Ok(Attached { mechanism, links })
    }

    /// Puts the entry program on each call instruction of a slow path, and the return program on
    /// the next instruction. With no return probe, this needs no pool and cuts no stack trace
    /// short.
    fn on_call_sites(&self, path: &KernelSlowPath, plan: &ProgramSpec) -> Result<Vec<Link>> {
        let tracefs = self.tracefs.clone().map_err(|reason| anyhow!(reason))?;
        let sites = self.sites_of(path);
        if sites.is_empty() {
            bail!("its slow path cannot be found in this kernel, so only stacks show these waits");
        }
        let load = |name| self.loader.load(name, Hook::Probe, plan);
        let (entry, on_return) = (
            load(ProgramName::CallEnter)?,
            load(ProgramName::CallReturn)?,
        );
        let returns = sites.iter().map(|site| (&on_return, site.after));
        let probes = returns.chain(sites.iter().map(|site| (&entry, site.call)));
        let links = probes.map(|(program, address)| {
            let place = KernelFunction {
                name: path.callers.names[0],
                module: None,
                address: Some(address),
                is_within: true,
            };
            // RHEL 8 takes the padding after a return for a breakpoint, and probes nothing past it.
            Link::kprobe(program, tracefs, place, None).context(
                "its slow path cannot be probed in this kernel, so only stacks show these waits",
            )
        });
        links.collect()
    }

    fn sites_of(
        &self,
        KernelSlowPath {
            callers, callees, ..
        }: &KernelSlowPath,
    ) -> Vec<CallSite> {
        let address =
            |name: &&'static str| self.symbols.find(&[name], callees.module).ok()??.address;
        let callees: Vec<_> = callees.names.iter().filter_map(address).collect();
        let code = (callers.names.iter()).flat_map(|name| self.symbols.code(name, callers.module));
        code.flat_map(|code| call_sites(&self.memory, code, &callees))
            .collect()
    }

    pub fn by_fentry(
        &mut self,
        site: KernelFunction,
        programs: Programs,
        plan: &ProgramSpec,
    ) -> Result<Vec<Link>> {
        self.fentry.clone().map_err(|reason| anyhow!(reason))?;
        let module = site.module;
        let Some((function, prototype)) =
            self.btf_of(module).and_then(|btf| btf.function(site.name))
        else {
            bail!("it has no BTF");
        };
        let function = BtfFunction {
            module,
            id: function,
            arguments: prototype.arguments.len(),
        };
        let mut plan = *plan;
        plan.probe.trampoline = 1;
        let attach = |(name, at_return)| {
            let hook = if at_return { Hook::Fexit } else { Hook::Fentry };
            Link::trampoline(&self.loader.load(name, hook(function), &plan)?)
        };
        programs.in_order().into_iter().map(attach).collect()
    }

    pub fn by_kprobe(
        &self,
        site: KernelFunction,
        programs: Programs,
        plan: &ProgramSpec,
    ) -> Result<Vec<Link>> {
        let tracefs = self.tracefs.clone().map_err(|reason| anyhow!(reason))?;
        let mut plan = *plan;
        // On other architectures the return address is in a register, not at the stack pointer.
        if cfg!(target_arch = "x86_64") {
            plan.probe.guard = TRAMPOLINES
                .iter()
                .find_map(|it| self.symbols.find(&[it], "").ok()??.address)
                .unwrap_or(0);
        }
        // The entry probe is attached last and so runs first: it sees the stack before the return
        // probe alters it.
        let (mut links, mut site) = (Vec::new(), site);
        for (name, at_return) in programs.in_order() {
            let program = self.loader.load(name, Hook::Probe, &plan)?;
            if at_return && let Some(on_returns) = self.on_returns(&program, tracefs, site) {
                links.extend(on_returns.links);
                site = within(site, on_returns.entry);
                continue;
            }
            let pool = at_return.then_some(self.pool);
            links.push(Link::kprobe(&program, tracefs, site, pool)?);
            self.pools_made.update(|made| made + u64::from(at_return));
        }
        Ok(links)
    }

    /// Puts a program on every instruction at which a function returns, or on none.
    fn on_returns(
        &self,
        program: &Program,
        tracefs: &Tracefs,
        site: KernelFunction,
    ) -> Option<ProbedReturns> {
        let start = site.address.filter(|_| self.avoids_pools)?;
        let attach = || {
            let mut code = (self.symbols).code(site.name, site.module.unwrap_or_default());
            let sites = (code.find(|code| code.start == start))
                .and_then(|code| return_sites(&self.memory, code))
                .context("its returns cannot all be found")?;
            let places = sites.returns.iter().map(|&address| within(site, address));
            let links = places.map(|place| Link::kprobe(program, tracefs, place, None));
            anyhow::Ok(ProbedReturns {
                links: links.collect::<Result<_>>()?,
                entry: sites.entry,
            })
        };
        attach()
            .inspect_err(|error| log::info!("{}: using a pool, as {error:#}", site.name))
            .ok()
    }
}
