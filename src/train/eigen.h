/* Eigenvectors of a small symmetric matrix. */
#pragma once

/* Both matrices are size x size. `matrix` is used up; row i of `vectors` goes with values[i], largest first.
 */
void eigen_decompose(int size, double *matrix, double *values, double *vectors);
