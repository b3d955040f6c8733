/*
 * Stands in for TFLite's GPU delegate, which cannot run without a phone. It is a real delegate inside the real TFLite,
 * but it computes nothing: it reports how it was called. -DMODE picks its behaviour.
 */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tensorflow/lite/c/common.h"

enum { WHOLE, PARTIAL, REFUSES, NO_DEVICE };

typedef struct {
  TfLiteDelegate delegate;
  pid_t creator;
  int runs;
} TestDelegate;

/*
 * The first input element says what to do: above 0, wait until the file GATE exists; below 0, fail.
 * The first output gets the thread, the number of earlier runs, and the second input element.
 */
static TfLiteStatus invoke(TfLiteContext* context, TfLiteNode* node) {
  TestDelegate* self = (TestDelegate*)node->delegate;
  float *input = NULL, *output = NULL;
  for (int i = 0; i < node->inputs->size; i++) {
    TfLiteTensor* tensor = &context->tensors[node->inputs->data[i]];
    if (tensor->allocation_type == kTfLiteArenaRw) input = tensor->data.f;
  }
  for (int i = 0; i < node->outputs->size && !output; i++) {
    TfLiteTensor* tensor = &context->tensors[node->outputs->data[i]];
    if (tensor->bytes >= 3 * sizeof(float)) output = tensor->data.f;
  }
  if (gettid() != self->creator || input[0] < 0) return kTfLiteError;
  while (input[0] > 0 && access(GATE, F_OK) != 0) usleep(1000);
  float label = input[1];
  output[0] = gettid();
  output[1] = self->runs++;
  output[2] = label;
  return kTfLiteOk;
}

static TfLiteStatus prepare(TfLiteContext* context, TfLiteDelegate* delegate) {
  if (MODE == REFUSES) return kTfLiteError;
  TfLiteIntArray* plan;
  context->GetExecutionPlan(context, &plan);
  TfLiteIntArray* taken = TfLiteIntArrayCopy(plan);
  if (MODE == PARTIAL) taken->size -= 1;
  TfLiteRegistration kernel = {.invoke = invoke, .custom_name = "TestDelegate"};
  TfLiteStatus status = context->ReplaceNodeSubsetsWithDelegateKernels(context, kernel, taken, delegate);
  TfLiteIntArrayFree(taken);
  return status;
}

TfLiteDelegate* TfLiteGpuDelegateV2Create(const void* options) {
  if (MODE == NO_DEVICE) return NULL;
  TestDelegate* self = calloc(1, sizeof *self);
  self->delegate.Prepare = prepare;
  self->creator = gettid();
  return &self->delegate;
}

void TfLiteGpuDelegateV2Delete(TfLiteDelegate* delegate) {
  int same = gettid() == ((TestDelegate*)delegate)->creator;
  fprintf(stderr, "delegate deleted on %s thread\n", same ? "its own" : "another");
  free(delegate);
}
