# Six workers take one System V semaphore, and each sleeps for 25 ms while it holds it.
use strict;
use warnings;
use IPC::SysV qw(IPC_PRIVATE IPC_RMID SETVAL);
use Time::HiRes qw(clock_gettime sleep CLOCK_MONOTONIC);

sub now_ns { return int(clock_gettime(CLOCK_MONOTONIC) * 1e9) }

open my $spans, '>>', $ENV{SPANS} or die $!;
my $semaphore = semget(IPC_PRIVATE, 1, 0600) // die $!;
semctl($semaphore, 0, SETVAL, 1);
for (1 .. 6) {
    next if fork;
    while (1) {
        my $start_ns = now_ns();
        semop($semaphore, pack('s!3', 0, -1, 0)) or exit;
        syswrite $spans, "wait $$ $start_ns " . now_ns() . "\n";
        sleep 0.025;
        semop($semaphore, pack('s!3', 0, 1, 0));
        sleep 0.002;
    }
}
$SIG{TERM} = sub { semctl($semaphore, 0, IPC_RMID, 0); exit };
1 while wait > 0;
