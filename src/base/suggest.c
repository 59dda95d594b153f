#include "base/suggest.h"

#include "base/numbers.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_NAME = 63 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many insertions, deletions, replacements and swaps of neighbours turn one name into the other. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int edits[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{}};
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = i + j;
                continue;
            }
            int fewest = MIN(edits[i - 1][j], edits[i][j - 1]) + 1;
            fewest = MIN(fewest, edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                fewest = MIN(fewest, edits[i - 2][j - 2] + 1);
            edits[i][j] = fewest;
        }
    }
    return edits[a_length][b_length];
}

/* As lr stands for learning_rate. */
static bool are_initials(const char *letters, const char *name) {
    for (const char *word = name; same_letter(*letters, *word) && *letters; letters++, word++) {
        word = strchr(word, '_');
        if (!word)
            return !letters[1] && strchr(name, '_');
    }
    return false;
}

/* As weight_decay ends in decay. */
static bool ends_in_word(const char *name, const char *word) {
    const char *last = strrchr(name, '_');
    return last && strcasecmp(last + 1, word) == 0;
}

void suggestion_offer(Suggestion *suggestion, const char *candidate) {
    int typed_length = (int)strnlen(suggestion->typed, LONGEST_NAME + 1);
    int length = (int)strnlen(candidate, LONGEST_NAME + 1);
    if (MAX(typed_length, length) > LONGEST_NAME)
        return;
    int distance = edit_distance(suggestion->typed, typed_length, candidate, length);
    int shorter = MIN(typed_length, length);
    bool abbreviates = shorter >= 4 && strncasecmp(suggestion->typed, candidate, (size_t)shorter) == 0;
    bool close = abbreviates || are_initials(suggestion->typed, candidate) ||
                 ends_in_word(suggestion->typed, candidate) || 3 * distance <= MAX(typed_length, length);
    if (close && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

const char *suggestion_text(Suggestion *suggestion) {
    if (!suggestion->best)
        return "";
    snprintf(suggestion->text, sizeof suggestion->text, "; did you mean '%s'?", suggestion->best);
    return suggestion->text;
}
