//! The spellings of each program's flags.
//!
//! A flag is its spellings joined by commas, and ends in `=` if it takes a value. The first
//! spelling is its name. `D>delete+force` makes one flag stand for several, and `s>=` makes it
//! stand for the flag that its value names. The spellings `+` and `:` are signs before a refspec. A
//! letter that is not listed matches in either case.

use Style::{Plain, SingleDash, SingleDashSubcommands, Subcommands};

/// How a program writes its arguments, beyond the usual `-abc` and `--long`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Plain,
    /// The first operand chooses a subcommand.
    Subcommands,
    /// `-name` is one flag.
    SingleDash,
    SingleDashSubcommands,
}

impl Style {
    pub fn has_subcommands(self) -> bool {
        matches!(self, Subcommands | SingleDashSubcommands)
    }

    pub fn is_single_dash(self) -> bool {
        matches!(self, SingleDash | SingleDashSubcommands)
    }
}

/// Programs (or `program:subcommand`), their style and their flags.
#[rustfmt::skip]
pub(super) const SPELLINGS: &[(&str, Style, &str)] = &[
    ("rm", Plain, "recursive,r,R force,f verbose,v dir,d interactive,i no-preserve-root"),
    ("chmod", Plain, "recursive,R verbose,v changes,c silent,quiet,f reference="),
    ("chown chgrp", Plain,
        "recursive,R verbose,v changes,c silent,quiet,f no-dereference,h reference= from="),
    ("cp", Plain,
        "recursive,r,R force,f archive,a verbose,v target-directory,t= no-target-directory,T"),
    ("mv ln", Plain,
        "force,f verbose,v symbolic,s target-directory,t= no-target-directory,T suffix,S="),
    ("mkdir rmdir", Plain, "parents,p mode,m="),
    ("shred", Plain, "remove,u zero,z force,f iterations,n= size,s="),
    ("truncate", Plain, "size,s= no-create,c"),
    ("tee", Plain, "append,a"),
    ("base64", Plain, "decode,d,D"),
    ("ls", Plain, "all,a recursive,R reverse,r"),
    ("tail", Plain, "follow,f lines,n="),
    ("gzip gunzip xz", Plain, "decompress,d force,f recursive,r stdout,c"),
    ("wipefs", Plain, "all,a force,f"),
    ("passwd", Plain, "delete,d lock,l"),
    ("usermod useradd", Plain, "append,a groups,G= gid,g= password,p="),
    ("sysctl", Plain, "write,w"),
    ("psql", Plain, "command,c= file,f= host,h= dbname,d= username,U="),
    ("mysql", Plain, "execute,e= host,h= user,u="),
    ("sed", Plain, "in-place,i expression,e= regexp-extended,E,r file,f= quiet,silent,n"),
    ("grep", Plain, "recursive,r,R ignore-case,i regexp,e= file,f="),
    ("tar", Plain,
        "extract,get,x create,c file,f= directory,C= gzip,z absolute-names,P \
         preserve-permissions,p"),
    ("rsync", Plain,
        "archive,a recursive,r relative,R delete,del verbose,v compress,z dry-run,n rsh,e="),
    ("kill", SingleDash, "9,kill,sigkill 15,term,sigterm hup,sighup s,n,signal>="),
    ("pkill killall", SingleDash, "9,kill,sigkill 15,term,sigterm signal>= f,full u,user="),
    ("crontab", Plain, "r l e u="),
    ("iptables ip6tables", Plain,
        "flush,F delete-chain,X policy,P append,A delete,D table,t= protocol,p= destination,d="),
    ("mount umount", Plain, "all,a options,o= types,t= force,f lazy,l"),
    ("shutdown", Plain, "poweroff,h,P reboot,r"),
    ("userdel", Plain, "remove,r force,f"),
    ("nc", Plain, "listen,l exec,e= source-port,p="),
    ("ssh", Plain, "o= i= p= l= L= R= D= J= F="),
    ("wget", Plain,
        "output-document,O= quiet,q recursive,r continue,c directory-prefix,P= user-agent,U= \
         tries,t= timeout,T= input-file,i= execute,e= header= no-check-certificate"),
    ("curl", Plain,
        "output,o= remote-name,O request,X= proxy,x= data,d= dump-header,D= header,H= form,F= \
         fail,f silent,s show-error,S location,L insecure,k config,K= upload-file,T= user,u= \
         user-agent,A= head,I include,i cookie,b= max-time,m= write-out,w= data-binary= \
         data-raw="),
    ("git", Subcommands, "c,C= git-dir= work-tree= namespace="),
    ("git:push", Plain,
        "force,f,+ delete,d,: set-upstream,u dry-run,n push-option,o= force-with-lease \
         force-if-includes"),
    ("git:clean", Plain, "force,f d x X dry-run,n exclude,e="),
    ("git:branch", Plain, "delete,d force,f D>delete+force move,m M>move+force remotes,r all,a"),
    ("git:checkout git:switch", Plain, "force,f b= B= create,c= force-create,C="),
    ("git:commit", Plain, "message,m= all,a no-verify,n file,F= signoff,s gpg-sign,S amend"),
    ("git:add git:rm", Plain, "all,A force,f update,u patch,p"),
    ("git:tag", Plain, "delete,d force,f annotate,a message,m="),
    ("git:rebase", Plain, "interactive,i exec,x="),
    ("git:stash git:merge", Plain, "message,m= include-untracked,u"),
    ("docker podman nerdctl", Subcommands, "host,H= context= config= log-level= force,f all,a"),
    ("docker:run docker:create podman:run", Plain,
        "volume,v= env,e= publish,p= publish-all,P user,u= network,net= detach,d name="),
    ("docker:rm docker-compose podman-compose", Plain, "volumes,v force,f all,a"),
    ("kubectl oc", Subcommands,
        "namespace,n= all-namespaces,A all filename,f= selector,l= output,o= context= \
         kubeconfig="),
    ("helm", Subcommands, "namespace,n= values,f= kube-context="),
    ("npm pnpm yarn bun", Subcommands,
        "global,g force,f save-dev,D workspace,w= prefix= registry= cwd= filter="),
    ("pip", Subcommands, "upgrade,U requirement,r= editable,e= index-url,i= yes,y"),
    ("apt apt-get dnf yum", Subcommands, "yes,assume-yes,assumeyes,y quiet,q option,o="),
    ("systemctl", Subcommands, "force,f host,H= type,t="),
    ("gh", Subcommands, "repo,R= method,X="),
    ("aws", Subcommands, "profile= region= output= endpoint-url="),
    ("prisma", Subcommands, "name,n= schema= force,f"),
    ("cargo", Subcommands, "package,p= force,f"),
    ("apk az brew composer conda dotnet gem poetry pulumi reg rustup snap svn twine uv vagrant \
        zfs zpool", Subcommands, ""),
    ("terraform tofu go", SingleDashSubcommands, ""),
    ("find java gcc g++ cc clang ffmpeg openssl powershell remove-item", SingleDash, ""),
];

/// Operands that mean the same.
pub(super) struct OperandAlias {
    pub programs: &'static str,
    /// For a subcommand, this may be two words.
    pub name: &'static str,
    pub other_names: &'static str,
}

const fn alias(
    programs: &'static str,
    name: &'static str,
    other_names: &'static str,
) -> OperandAlias {
    OperandAlias {
        programs,
        name,
        other_names,
    }
}

#[rustfmt::skip]
pub(super) const OPERAND_ALIASES: &[OperandAlias] = &[
    alias("chmod", "777", "0777 a+rwx a=rwx ugo+rwx ugo=rwx u=rwx,g=rwx,o=rwx"),
    alias("chmod", "+x", "a+x u+x ug+x ugo+x"),
    alias("docker podman nerdctl", "image rm", "rmi"),
    alias("docker podman nerdctl", "rm", "remove"),
    alias("npm pnpm bun", "install", "i add"),
    alias("npm pnpm bun", "uninstall", "rm remove un"),
    alias("kubectl oc", "namespace", "ns namespaces"),
    alias("kubectl oc", "pod", "po pods"),
    alias("kubectl oc", "deployment", "deploy deployments"),
    alias("helm", "uninstall", "delete del un"),
];

/// Words that group subcommands and may be left out, as in `docker container rm`: program, words.
pub(super) const OPTIONAL_GROUPS: &[(&str, &str)] = &[("docker podman nerdctl", "container")];
