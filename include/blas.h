/*
 * Darknet's blas.h, on nnc's vector kernels. Link with libnnc.a -lm -pthread.
 *
 * There is nothing to set up. A routine runs on the calling thread, and any number of threads may call at
 * once. X[i] stands for X[i * INCX] below, and Y[i] for Y[i * INCY]. Tensors are [batch][channel][position].
 * An output must not overlap an input, though a vector routine or a softmax may write to the very array that
 * it reads.
 */
#ifndef NNC_BLAS_H
#define NNC_BLAS_H

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Vectors ---- */

/* X[i] = ALPHA, both */
void const_cpu(int N, float ALPHA, float *X, int INCX);
void fill_cpu(int N, float ALPHA, float *X, int INCX);
/* X[i] *= ALPHA */
void scal_cpu(int N, float ALPHA, float *X, int INCX);
/* Y[i] = X[i] */
void copy_cpu(int N, const float *X, int INCX, float *Y, int INCY);
/* Y[i] += ALPHA * X[i] */
void axpy_cpu(int N, float ALPHA, const float *X, int INCX, float *Y, int INCY);
/* Y[i] *= X[i] */
void mul_cpu(int N, const float *X, int INCX, float *Y, int INCY);
/* Y[i] = X[i] to the power ALPHA */
void pow_cpu(int N, float ALPHA, const float *X, int INCX, float *Y, int INCY);
/* The sum of X[i] * Y[i]. */
float dot_cpu(int N, const float *X, int INCX, const float *Y, int INCY);
/* Z += X * Y */
void mult_add_into_cpu(int N, const float *X, const float *Y, float *Z);
/* c = s * a + (1 - s) * b. A null b is zeros. */
void weighted_sum_cpu(const float *a, const float *b, const float *s, int n, float *c);
/* Adds its gradients to da, db and ds, given that of c. Any of the three may be null. */
void weighted_delta_cpu(const float *a, const float *b, const float *s, float *da, float *db, float *ds,
                        int n, const float *dc);

/* ---- Losses of d = truth - pred. Each value gets its loss in `error`, and the way to move pred in `delta`
 * ---- */

/* d * d, and d */
void l2_cpu(int n, const float *pred, const float *truth, float *delta, float *error);
/* |d|, and 1 if d > 0 or else -1 */
void l1_cpu(int n, const float *pred, const float *truth, float *delta, float *error);
/* d * d if |d| < 1 or else 2 |d| - 1, and d kept within -1 and 1 */
void smooth_l1_cpu(int n, const float *pred, const float *truth, float *delta, float *error);

/* ---- Statistics of each channel ---- */

void mean_cpu(const float *x, int batch, int filters, int spatial, float *mean);
/* Divides by batch * spatial - 1. */
void variance_cpu(const float *x, const float *mean, int batch, int filters, int spatial, float *variance);
/* x = (x - mean) / (sqrt(variance) + 1e-6) */
void normalize_cpu(float *x, const float *mean, const float *variance, int batch, int filters, int spatial);

/* ---- Softmax of input / temp, over n values that are `stride` apart ---- */

void softmax(const float *input, unsigned int n, float temp, int stride, float *output);
/* The same at each offset b * batch_offset + g * group_offset. */
void softmax_cpu(const float *input, unsigned int n, unsigned int batch, int batch_offset,
                 unsigned int groups, int group_offset, int stride, float temp, float *output);

/* ---- Moving values ---- */

/* Each of OUT's B rows becomes a row of X and then one of Y. */
void inter_cpu(int NX, const float *X, int NY, const float *Y, int B, float *OUT);
/* Adds the two parts of each row of OUT to X and Y. Either may be null. */
void deinter_cpu(int NX, float *X, int NY, float *Y, int B, const float *OUT);
/* Turns each sample from [layers][size] to [size][layers], or back if `forward` is 0. */
void flatten(float *x, int size, int layers, int batch, int forward);
/* From c x h x w to c / stride^2 x h * stride x w * stride, as ONNX's DepthToSpace; or back if `forward` is
 * 0. */
void reorg_cpu(const float *x, int w, int h, int c, int batch, int stride, int forward, float *out);
/* Adds the channels that the two share. Of the larger image, only evenly spaced pixels take part. */
void shortcut_cpu(int batch, int w1, int h1, int c1, const float *add, int w2, int h2, int c2, float *out);

#ifdef __cplusplus
}
#endif

#endif
