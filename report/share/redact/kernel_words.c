#include "report/share/redact/kernel_words.h"

#include "base/array.h"

#include <string.h>

/* Such as the s and f of enp3s0f1, which say nothing. */
#define LONGEST_IGNORED_WORD 2
#define LONGEST_WORD 24

/* In lower case, each between spaces. */
static const char *const words[] = {
    /* The kernel's own threads and workqueues. */
    " kthreadd kworker ksoftirqd ktimers migration cpuhp idle inject swapper watchdog watchdogd "
    "khungtaskd kauditd kdevtmpfs kswapd kcompactd khugepaged ksmd kdamond oom reaper kthrotld "
    "kblockd kintegrityd kstrp pool workqueue release events unbound highpri long power efficient "
    "freezable percpu slub flushwq netns inet frag ipv addrconf mld kvfree reclaim sync cgroup "
    "destroy offline free pidlist cpuset migrate writeback flush blkcg punt bio quota uprobes vmap "
    "drain psimon irq work napi vhost iou sqp wrk kvm pit lpage recovery hwrng crypto cryptd zswap "
    "shrink bpf rcu rcub rcuc rcuog rcuop rcuos tasks rude trace kthread preempt sched exp par "
    "worker devfreq edac poller kpsmoused kaluad audit prune tree ",
    /* File systems and block devices. */
    " jbd ext rsv conversion xfs xfsaild xfsalloc mru cache buf conv cil log blockgc inodegc btrfs "
    "cleaner transaction endio meta write txg arc evict nfsd nfsiod rpciod xprtiod lockd cifsd "
    "ceph msgr loop dio raid resync kcryptd dmcrypt kdmflush kmpathd scsi tmf ata sff ahci nvme "
    "reset delete auth mmc mmcblk megasas mpt sas msix qla xxx lpfc iscsi blkif zram crypt kex ",
    /* Interrupts that are no device's. */
    " timer local arch reschedule call function single ipi rescheduling interrupts spurious apic "
    "error thermal threshold deferred platform vector pmu arm resched callfunc callfuncsingle "
    "irqwork spinlock ",
    /* Buses, drivers, and the interfaces that the kernel or udev names. */
    " acpi ged pci pcie pme aerdrv pciehp bwctrl dpc dmar amd iommu smmu rtc tty ttys ttyama uart "
    "serial usb xhci ehci uhci ohci hcd snd hda intel mei smbus gpio amdgpu nvidia radeon iwlwifi "
    "virtio config input output req request control event inflate deflate stats reporting vsock "
    "xen xenbus hyperv vmbus vmw vmci pvscsi eth eno ens enp wlan wlp txrx rxtx queue mlx comp "
    "async ctrl ena mgmnt gve ntfy blk ice iavf ixgbe igb bnxt misc mbx fdir ",
};

/* sda, vdb, xvdaa */
static bool is_disk(const char *word, size_t length)
{
    static const char *const families[] = {"sd", "vd", "xvd"};

    for (size_t i = 0; i < SR_COUNT(families); i++)
        if (!strncmp(word, families[i], strlen(families[i])))
            return length <= strlen(families[i]) + 2;
    return false;
}

static bool is_known(const char *word, size_t length, bool may_be_cut)
{
    char sought[LONGEST_WORD + 3] = " ";

    if (length > LONGEST_WORD)
        return false;
    for (size_t i = 0; i < length; i++)
        sought[i + 1] = (char)(word[i] | 0x20);
    sought[length + 1] = may_be_cut ? '\0' : ' ';
    for (size_t i = 0; i < SR_COUNT(words); i++)
        if (strstr(words[i], sought))
            return true;
    return length <= LONGEST_IGNORED_WORD || is_disk(sought + 1, length);
}

static bool is_letter(char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

bool sr_has_only_kernel_words(const char *name, size_t bytes)
{
    size_t size = strnlen(name, bytes);

    for (size_t start = 0, end = 0; start < size; start = ++end) {
        while (end < size && is_letter(name[end]))
            end++;
        if ((end < size && (unsigned char)name[end] > '~') ||
            !is_known(name + start, end - start, end == size && size == SR_COMM_BYTES))
            return false;
    }
    return true;
}
