//! The spellings of each program's flags.
//!
//! A flag is its spellings joined by commas, and ends in `=` if it takes a value. The first spelling is its name.
//! `D>delete+force` makes one flag stand for several, and `s>=` makes it stand for the flag that its value names.
//! The spellings `+` and `:` are signs before a refspec. A letter that is not listed matches in either case.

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

/// Programs (or `program:subcommand`), their style and their flags.
pub(super) const SPELLINGS: &[(&str, Style, &str)] = &[
    (
        "rm",
        Style::Plain,
        "recursive,r,R force,f verbose,v dir,d interactive,i no-preserve-root",
    ),
    (
        "chmod",
        Style::Plain,
        "recursive,R verbose,v changes,c silent,quiet,f reference=",
    ),
    (
        "chown chgrp",
        Style::Plain,
        "recursive,R verbose,v changes,c silent,quiet,f no-dereference,h reference= from=",
    ),
    (
        "cp",
        Style::Plain,
        "recursive,r,R force,f archive,a verbose,v target-directory,t= no-target-directory,T",
    ),
    (
        "mv ln",
        Style::Plain,
        "force,f verbose,v symbolic,s target-directory,t= no-target-directory,T suffix,S=",
    ),
    ("mkdir rmdir", Style::Plain, "parents,p mode,m="),
    (
        "shred",
        Style::Plain,
        "remove,u zero,z force,f iterations,n= size,s=",
    ),
    ("truncate", Style::Plain, "size,s= no-create,c"),
    ("tee", Style::Plain, "append,a"),
    ("base64", Style::Plain, "decode,d,D"),
    ("ls", Style::Plain, "all,a recursive,R reverse,r"),
    ("tail", Style::Plain, "follow,f lines,n="),
    (
        "gzip gunzip xz",
        Style::Plain,
        "decompress,d force,f recursive,r stdout,c",
    ),
    ("wipefs", Style::Plain, "all,a force,f"),
    ("passwd", Style::Plain, "delete,d lock,l"),
    (
        "usermod useradd",
        Style::Plain,
        "append,a groups,G= gid,g= password,p=",
    ),
    ("sysctl", Style::Plain, "write,w"),
    (
        "psql",
        Style::Plain,
        "command,c= file,f= host,h= dbname,d= username,U=",
    ),
    ("mysql", Style::Plain, "execute,e= host,h= user,u="),
    (
        "sed",
        Style::Plain,
        "in-place,i expression,e= regexp-extended,E,r file,f= quiet,silent,n",
    ),
    (
        "grep",
        Style::Plain,
        "recursive,r,R ignore-case,i regexp,e= file,f=",
    ),
    (
        "tar",
        Style::Plain,
        "extract,get,x create,c file,f= directory,C= gzip,z absolute-names,P preserve-permissions,p",
    ),
    (
        "rsync",
        Style::Plain,
        "archive,a recursive,r relative,R delete,del verbose,v compress,z dry-run,n rsh,e=",
    ),
    (
        "kill",
        Style::SingleDash,
        "9,kill,sigkill 15,term,sigterm hup,sighup s,n,signal>=",
    ),
    (
        "pkill killall",
        Style::SingleDash,
        "9,kill,sigkill 15,term,sigterm signal>= f,full u,user=",
    ),
    ("crontab", Style::Plain, "r l e u="),
    (
        "iptables ip6tables",
        Style::Plain,
        "flush,F delete-chain,X policy,P append,A delete,D table,t= protocol,p= destination,d=",
    ),
    (
        "mount umount",
        Style::Plain,
        "all,a options,o= types,t= force,f lazy,l",
    ),
    ("shutdown", Style::Plain, "poweroff,h,P reboot,r"),
    ("userdel", Style::Plain, "remove,r force,f"),
    ("nc", Style::Plain, "listen,l exec,e= source-port,p="),
    ("ssh", Style::Plain, "o= i= p= l= L= R= D= J= F="),
    (
        "wget",
        Style::Plain,
        "output-document,O= quiet,q recursive,r continue,c directory-prefix,P= user-agent,U= tries,t= timeout,T= \
         input-file,i= execute,e= header= no-check-certificate",
    ),
    (
        "curl",
        Style::Plain,
        "output,o= remote-name,O request,X= proxy,x= data,d= dump-header,D= header,H= form,F= fail,f silent,s \
         show-error,S location,L insecure,k config,K= upload-file,T= user,u= user-agent,A= head,I include,i \
         cookie,b= max-time,m= write-out,w= data-binary= data-raw=",
    ),
    (
        "git",
        Style::Subcommands,
        "c,C= git-dir= work-tree= namespace=",
    ),
    (
        "git:push",
        Style::Plain,
        "force,f,+ delete,d,: set-upstream,u dry-run,n push-option,o= force-with-lease force-if-includes",
    ),
    (
        "git:clean",
        Style::Plain,
        "force,f d x X dry-run,n exclude,e=",
    ),
    (
        "git:branch",
        Style::Plain,
        "delete,d force,f D>delete+force move,m M>move+force remotes,r all,a",
    ),
    (
        "git:checkout git:switch",
        Style::Plain,
        "force,f b= B= create,c= force-create,C=",
    ),
    (
        "git:commit",
        Style::Plain,
        "message,m= all,a no-verify,n file,F= signoff,s gpg-sign,S amend",
    ),
    (
        "git:add git:rm",
        Style::Plain,
        "all,A force,f update,u patch,p",
    ),
    (
        "git:tag",
        Style::Plain,
        "delete,d force,f annotate,a message,m=",
    ),
    ("git:rebase", Style::Plain, "interactive,i exec,x="),
    (
        "git:stash git:merge",
        Style::Plain,
        "message,m= include-untracked,u",
    ),
    (
        "docker podman nerdctl",
        Style::Subcommands,
        "host,H= context= config= log-level= force,f all,a",
    ),
    (
        "docker:run docker:create podman:run",
        Style::Plain,
        "volume,v= env,e= publish,p= publish-all,P user,u= network,net= detach,d name=",
    ),
    (
        "docker:rm docker-compose podman-compose",
        Style::Plain,
        "volumes,v force,f all,a",
    ),
    (
        "kubectl oc",
        Style::Subcommands,
        "namespace,n= all-namespaces,A all filename,f= selector,l= output,o= context= kubeconfig=",
    ),
    (
        "helm",
        Style::Subcommands,
        "namespace,n= values,f= kube-context=",
    ),
    (
        "npm pnpm yarn bun",
        Style::Subcommands,
        "global,g force,f save-dev,D workspace,w= prefix= registry= cwd= filter=",
    ),
    (
        "pip",
        Style::Subcommands,
        "upgrade,U requirement,r= editable,e= index-url,i= yes,y",
    ),
    (
        "apt apt-get dnf yum",
        Style::Subcommands,
        "yes,assume-yes,assumeyes,y quiet,q option,o=",
    ),
    ("systemctl", Style::Subcommands, "force,f host,H= type,t="),
    ("gh", Style::Subcommands, "repo,R= method,X="),
    (
        "aws",
        Style::Subcommands,
        "profile= region= output= endpoint-url=",
    ),
    ("prisma", Style::Subcommands, "name,n= schema= force,f"),
    ("cargo", Style::Subcommands, "package,p= force,f"),
    (
        "apk az brew composer conda dotnet gem poetry pulumi reg rustup snap svn twine uv vagrant zfs zpool",
        Style::Subcommands,
        "",
    ),
    ("terraform tofu go", Style::SingleDashSubcommands, ""),
    (
        "find java gcc g++ cc clang ffmpeg openssl powershell remove-item",
        Style::SingleDash,
        "",
    ),
];

/// Operands that mean the same: programs, name, other names. A subcommand's name may be two words.
pub(super) const OPERAND_ALIASES: &[(&str, &str, &str)] = &[
    (
        "chmod",
        "777",
        "0777 a+rwx a=rwx ugo+rwx ugo=rwx u=rwx,g=rwx,o=rwx",
    ),
    ("chmod", "+x", "a+x u+x ug+x ugo+x"),
    ("docker podman nerdctl", "image rm", "rmi"),
    ("docker podman nerdctl", "rm", "remove"),
    ("npm pnpm bun", "install", "i add"),
    ("npm pnpm bun", "uninstall", "rm remove un"),
    ("kubectl oc", "namespace", "ns namespaces"),
    ("kubectl oc", "pod", "po pods"),
    ("kubectl oc", "deployment", "deploy deployments"),
    ("helm", "uninstall", "delete del un"),
];

/// Words that group subcommands and may be left out, as in `docker container rm`: program, words.
pub(super) const OPTIONAL_GROUPS: &[(&str, &str)] = &[("docker podman nerdctl", "container")];
