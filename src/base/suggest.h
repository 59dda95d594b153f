/* "Did you mean ...?" for mistyped names. */
#pragma once

/* Start from {.typed = name}, offer every candidate, and append suggestion_text() to the message. */
typedef struct {
    const char *typed;
    const char *best; /* Null while nothing is close */
    int distance;
    char text[128];
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *candidate);

/* "; did you mean 'filters'?", or "" when nothing is close. */
const char *suggestion_text(Suggestion *suggestion);
