/* litesmith's C API; see docs/c.md. Generated from crates/capi/src by .ci/snapshots. */

#ifndef LITESMITH_H
#define LITESMITH_H

#include <stddef.h>
#include <stdint.h>

// Rises when functions are added. Those that exist do not change.
//
// In this API, text is UTF-8 and ends in a zero byte. A pointer must be valid, or else null,
// which is an error unless its function says otherwise. A handle serves one thread at a time.
#define LITESMITH_API_VERSION 1

// How a call ended. For any but OK, `litesmith_last_error` says more. The first four are the
// command's exit statuses.
typedef enum LitesmithStatus {
  // It is done.
  LITESMITH_STATUS_OK = 0,
  // The model, the arrays or a file was refused.
  LITESMITH_STATUS_REFUSED = 1,
  // A flag or an argument is wrong in itself.
  LITESMITH_STATUS_USAGE = 2,
  // A check of the numbers failed.
  LITESMITH_STATUS_CHECK_FAILED = 3,
  // litesmith itself is at fault. Free any model that the call used.
  LITESMITH_STATUS_INTERNAL = 4,
} LitesmithStatus;

// A model that is ready to be called. Its variables keep their values between calls.
typedef struct LitesmithModel LitesmithModel;

// The outputs of one call.
typedef struct LitesmithOutputs LitesmithOutputs;

// A view of an array of numbers, in row-major order.
typedef struct LitesmithArray {
  // The name of the input or output. It may be null for a model's only input.
  const char *name;
  // As NumPy names it, such as "float32" or "int8".
  const char *element_type;
  // The size of each axis.
  const size_t *shape;
  // The number of axes.
  size_t rank;
  // The elements. An output's are aligned for their type.
  const void *data;
  // Their size together.
  size_t byte_count;
} LitesmithArray;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's `LITESMITH_API_VERSION`, which must be at least the header's.
uint32_t litesmith_api_version(void);

// The release, such as "0.1.0".
const char *litesmith_version(void);

// Does what `litesmith convert SOURCE -o DESTINATION FLAGS...` does, and prints nothing.
//
// Unless `summary` is null, it gets the JSON of `--json`, for `litesmith_text_free`.
enum LitesmithStatus litesmith_convert(const char *source,
                                       const char *destination,
                                       const char *const *flags,
                                       size_t flag_count,
                                       char **summary);

// Frees text that `litesmith_convert` gave. Null is allowed.
void litesmith_text_free(char *text);

// Loads a model of any format, with the flags of `litesmith run`, for `litesmith_model_free`.
//
// Its files must not change until then. After a failure, `*model` is null.
enum LitesmithStatus litesmith_model_load(const char *path,
                                          const char *const *flags,
                                          size_t flag_count,
                                          struct LitesmithModel **model);

// The JSON list of a model's signatures, which lasts as long as the model. Null for null.
const char *litesmith_model_signatures(const struct LitesmithModel *model);

// Calls a signature, and gives its outputs, for `litesmith_outputs_free`. The inputs are copied.
//
// A null `signature` is the only one, or "serving_default". After a failure, `*outputs` is null.
enum LitesmithStatus litesmith_model_run(struct LitesmithModel *model,
                                         const char *signature,
                                         const struct LitesmithArray *inputs,
                                         size_t input_count,
                                         struct LitesmithOutputs **outputs);

// Frees a model. Null is allowed. Outputs that it gave stay valid.
void litesmith_model_free(struct LitesmithModel *model);

// The output at a position, which lasts as long as `outputs`. Null past the last, and for null.
const struct LitesmithArray *litesmith_outputs_get(const struct LitesmithOutputs *outputs,
                                                   size_t position);

// Frees the outputs of a call. Null is allowed.
void litesmith_outputs_free(struct LitesmithOutputs *outputs);

// What went wrong in this thread's last call that failed, and what to do about it; "" before any.
//
// It lasts until another call fails on this thread. It may hold names from the model, unescaped.
const char *litesmith_last_error(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* LITESMITH_H */
