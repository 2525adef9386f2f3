"""Linux's numbers for the system calls that the sandbox cares about."""

import os

ABI_OLDEST = 3
ABI_TCP = 4
ABI_SCOPES = 6
ABI_UNIX_SOCKETS = 9
"""The versions of Landlock that brought truncation, TCP, signals, and Unix sockets with a path."""

_EVERYWHERE = """
    pidfd_send_signal=424 io_uring_setup=425 open_tree=428 move_mount=429 fsopen=430 openat2=437
"""
_X86_64 = """
    open=2 ioctl=16 shmget=29 shmat=30 shmctl=31 socket=41 connect=42 sendto=44 sendmsg=46
    socketpair=53 kill=62 semget=64 semop=65 semctl=66 msgget=68 msgsnd=69 msgrcv=70 msgctl=71
    fcntl=72 truncate=76 rename=82 mkdir=83 rmdir=84 creat=85 link=86 unlink=87 symlink=88 chmod=90
    fchmod=91 chown=92 fchown=93 lchown=94 rt_sigqueueinfo=129 utime=132 mknod=133 setpriority=141
    sched_setscheduler=144 prctl=157 setxattr=188 lsetxattr=189 fsetxattr=190 removexattr=197
    lremovexattr=198 fremovexattr=199 tkill=200 sched_setaffinity=203 semtimedop=220 tgkill=234
    utimes=235 mq_open=240 mq_unlink=241 add_key=248 request_key=249 keyctl=250 ioprio_set=251
    openat=257 mkdirat=258 mknodat=259 fchownat=260 futimesat=261 unlinkat=263 renameat=264
    linkat=265 symlinkat=266 fchmodat=268 utimensat=280 rt_tgsigqueueinfo=297 prlimit64=302
    sendmmsg=307 sched_setattr=314 renameat2=316 seccomp=317 execve=59 chroot=161 mount=165
"""
_AARCH64 = """
    setxattr=5 lsetxattr=6 fsetxattr=7 removexattr=14 lremovexattr=15 fremovexattr=16 fcntl=25
    ioctl=29 ioprio_set=30 mknodat=33 mkdirat=34 unlinkat=35 symlinkat=36 linkat=37 renameat=38
    truncate=45 fchmod=52 fchmodat=53 fchownat=54 fchown=55 openat=56 utimensat=88
    sched_setscheduler=119 sched_setaffinity=122 kill=129 tkill=130 tgkill=131 rt_sigqueueinfo=138
    setpriority=140 prctl=167 mq_open=180 mq_unlink=181 msgget=186 msgctl=187 msgrcv=188 msgsnd=189
    semget=190 semctl=191 semtimedop=192 semop=193 shmget=194 shmctl=195 shmat=196 socket=198
    socketpair=199 connect=203 sendto=206 sendmsg=211 add_key=217 request_key=218 keyctl=219
    rt_tgsigqueueinfo=240 prlimit64=261 sendmmsg=269 sched_setattr=274 renameat2=276 seccomp=277
    mount=40 chroot=51 execve=221
"""
_MACHINES = {"x86_64": (0xC000003E, _X86_64), "aarch64": (0xC00000B7, _AARCH64)}


def of_this_machine() -> tuple[int, dict[str, int]]:
    """The architecture as seccomp names it, and each call's number."""
    machine = os.uname().machine
    if machine not in _MACHINES:
        raise OSError(f"it needs x86-64 or ARM64, and this is {machine}")
    architecture, table = _MACHINES[machine]
    pairs = (pair.split("=") for pair in f"{table} {_EVERYWHERE}".split())
    return architecture, {name: int(number) for name, number in pairs}
