#include "base/cores.h"
#include "base/numbers.h"
#include "cli/arguments.h"
#include "cli/help.h"
#include "cpu/cpu.h"
#include "cuda/cuda.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const char VERSION[] = "0.1.0";

static ElementType precision_or(const CommonFlags *flags, ElementType usual) {
    return flags->precision == NOT_GIVEN ? usual : (ElementType)flags->precision;
}

static Device *open_gpu(const CommonFlags *flags, int threads, Error *error) {
    Device *gpu = cuda_open(threads, precision_or(flags, TYPE_BF16), error);
    if (gpu && gpu->precision != precision_or(flags, gpu->precision))
        notice("this GPU has no bf16 (%s); running in f32", gpu->name);
    if (!gpu && flags->device == DEVICE_CUDA)
        error_set(error, (Place){}, "%s; use --device cpu", error->message);
    return gpu;
}

static Device *open_device(const CommonFlags *flags, Error *error) {
    int threads = flags->threads ? flags->threads : MIN(usable_cores(), MAX_THREADS);
    if (flags->device == DEVICE_CUDA)
        return open_gpu(flags, threads, error);
    if (flags->device == NOT_GIVEN && cuda_is_built) {
        Error why;
        Device *gpu = open_gpu(flags, threads, &why);
        if (gpu)
            return gpu;
        notice("using the CPU: %s", why.message);
    }
    return cpu_open(threads, getenv("NNC_ISA"), precision_or(flags, TYPE_F32), error);
}

static int run(Arguments *arguments, Error *error) {
    if (arguments->common.version) {
        printf("nnc %s\n", VERSION);
        return STATUS_DONE;
    }
    if (arguments->common.help) {
        print_help(arguments->command);
        return STATUS_DONE;
    }
    Invocation *invocation = &arguments->invocation;
    if (arguments->command == &help_command)
        return help_command.run(invocation, error);
    if (!invocation->quiet)
        notice_set_handler(print_message);
    invocation->device = open_device(&arguments->common, error);
    if (!invocation->device)
        return STATUS_FAILED;
    int status = arguments->command->run(invocation, error);
    device_close(invocation->device);
    return status;
}

static void print_usage_hint(const Command *command) {
    if (command)
        fprintf(stderr, "usage: nnc %s %s\n", command->name, command->usage);
    else
        fputs("`nnc help` lists the commands\n", stderr);
}

/* Results that did not arrive make the run a failure. */
static bool flush_results() {
    errno = 0;
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    fprintf(stderr, "nnc: cannot write to standard output%s%s\n", errno ? ": " : "",
            errno ? strerror(errno) : "");
    return false;
}

int main(int count, char **words) {
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size then fails a write, as a full disk does */
    Error error = {""};
    Arguments arguments;
    bool understood = arguments_parse(&arguments, count, words, &error);
    int status = understood ? run(&arguments, &error) : STATUS_USAGE;
    if (!flush_results() && status == STATUS_DONE)
        status = STATUS_FAILED;
    else if (status != STATUS_DONE && *error.message)
        print_message(error.message);
    if (!understood)
        print_usage_hint(arguments.command);
    arguments_free(&arguments);
    return status;
}
