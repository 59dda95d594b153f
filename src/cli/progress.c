#include "cli/progress.h"

#include "base/clock.h"
#include "base/numbers.h"
#include "cli/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_WIDTH = 20, USUAL_COLUMNS = 80 };
constexpr double REDRAW_SECONDS = 0.1;
constexpr double LINE_SECONDS = 10;

static struct {
    int64_t first, total;
    double started, shown;
    bool quiet, terminal, drawn;
} progress;

DurationText duration_text(double seconds) {
    long whole = (long)(MIN(seconds, 1e9) + 0.5);
    DurationText duration;
    if (whole < 3600)
        snprintf(duration.text, sizeof duration.text, "%ld:%02ld", whole / 60, whole % 60);
    else
        snprintf(duration.text, sizeof duration.text, "%ld:%02ld:%02ld", whole / 3600, whole / 60 % 60,
                 whole % 60);
    return duration;
}

void progress_clear() {
    if (progress.drawn)
        fputs("\r\033[K", stderr);
    progress.drawn = false;
}

static void print_above_bar(const char *message) {
    progress_clear();
    print_message(message);
}

void progress_start(int64_t done, int64_t total, bool quiet) {
    progress.first = done;
    progress.total = total;
    progress.started = progress.shown = clock_seconds();
    progress.quiet = quiet;
    progress.terminal = isatty(STDERR_FILENO);
    if (progress.terminal && !quiet)
        notice_set_handler(print_above_bar);
}

bool progress_is_due() {
    if (progress.quiet)
        return false;
    double waited = clock_seconds() - progress.shown;
    return progress.terminal ? !progress.drawn || waited >= REDRAW_SECONDS : waited >= LINE_SECONDS;
}

static int terminal_columns() {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : USUAL_COLUMNS;
}

/* The bar gets what room the text leaves. A line that wrapped could not be drawn over. */
static void draw_bar(double share, const char *text, int length) {
    int room = terminal_columns() - 1;
    int width = CLAMP(room - length - 3, 0, BAR_WIDTH);
    char bar[BAR_WIDTH + 1] = "";
    for (int i = 0; i < width; i++)
        bar[i] = i < share * width - 0.5 ? '#' : '.';
    if (width > 0)
        fprintf(stderr, "\r[%s] %s\033[K", bar, text);
    else
        fprintf(stderr, "\r%.*s\033[K", room, text);
    progress.drawn = true;
}

void progress_show(int64_t done, const char *format, ...) {
    char details[160];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(details, sizeof details, format, arguments);
    va_end(arguments);

    progress.shown = clock_seconds();
    double share = (double)done / (double)progress.total;
    double left = (progress.shown - progress.started) * (double)(progress.total - done) /
                  (double)MAX(done - progress.first, 1);
    char text[sizeof details + 64];
    int length = snprintf(text, sizeof text, "%d%% %s left  %s", (int)(100 * share), duration_text(left).text,
                          details);
    if (progress.terminal)
        draw_bar(share, text, length);
    else
        fprintf(stderr, "%s\n", text);
}
