/* Quantizes the example, loads the result, and classifies an image of 28 x 28 floats.
 *
 * usage: classify MODEL SAMPLES.npz OUT.tflite < IMAGE */

#include <stdio.h>

#include "litesmith.h"

static int fail(LitesmithStatus status) {
  fprintf(stderr, "%s\n", litesmith_last_error());
  return (int)status;
}

int main(int argc, char **argv) {
  static float pixels[28 * 28];
  if (argc != 4 || fread(pixels, sizeof pixels, 1, stdin) != 1) {
    fprintf(stderr, "usage: classify MODEL SAMPLES.npz OUT.tflite < IMAGE\n");
    return LITESMITH_STATUS_USAGE;
  }
  if (litesmith_api_version() < LITESMITH_API_VERSION) {
    fprintf(stderr, "litesmith %s is older than its header\n", litesmith_version());
    return LITESMITH_STATUS_USAGE;
  }

  const char *flags[] = {"--quantize", "int8", "--calibration", argv[2]};
  LitesmithStatus status = litesmith_convert(argv[1], argv[3], flags, 4, NULL);
  if (status != LITESMITH_STATUS_OK) return fail(status);

  LitesmithModel *model;
  status = litesmith_model_load(argv[3], NULL, 0, &model);
  if (status != LITESMITH_STATUS_OK) return fail(status);

  const size_t shape[] = {1, 28, 28, 1};
  const LitesmithArray image = {"image", "float32", shape, 4, pixels, sizeof pixels};
  LitesmithOutputs *outputs;
  status = litesmith_model_run(model, NULL, &image, 1, &outputs);
  litesmith_model_free(model);
  if (status != LITESMITH_STATUS_OK) return fail(status);

  const LitesmithArray *output = litesmith_outputs_get(outputs, 0);
  const float *probabilities = output->data;
  printf("%s", output->name);
  for (size_t label = 0; label < output->shape[1]; label++) printf(" %.4f", probabilities[label]);
  printf("\n");
  litesmith_outputs_free(outputs);
  return 0;
}
