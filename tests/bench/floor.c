/* Usage: floor OBJECT -- COMMAND...
 * Runs a command with the object's BPF programs attached. */
#include <bpf/libbpf.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct bpf_object *object = argc > 3 ? bpf_object__open(argv[1]) : NULL;
    struct bpf_program *program;

    if (!object || bpf_object__load(object)) {
        fputs("floor: cannot load the programs\n", stderr);
        return 1;
    }
    bpf_object__for_each_program(program, object)
    {
        if (!bpf_program__attach(program))
            return 1;
    }
    if (fork() == 0) {
        execvp(argv[3], argv + 3);
        _exit(127);
    }
    return wait(NULL) < 0;
}
