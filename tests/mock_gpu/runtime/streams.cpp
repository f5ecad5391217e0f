// Streams, events and graphs. Work is done as soon as it is given, unless a graph captures it. So
// it is a replay that shows work on a wrong stream: the graph lacks it.
#include <chrono>
#include <utility>
#include <vector>

#include "mock_gpu/runtime/shared.h"

// CUDA's handles point to these structs, which its headers leave undefined.
struct CUstream_st {
  int device;
};
struct CUevent_st {
  std::chrono::steady_clock::time_point time;
};
struct CUgraph_st {
  std::vector<std::function<void()>> work;
};
struct CUgraphExec_st : CUgraph_st {};

namespace mock_gpu {
namespace {

// One stream is captured at a time, and no other can join it.
struct Capture {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  bool is_broken = false;
} capture;
unsigned long long capture_number = 0;

cudaError_t refuse_to_wait() {
  capture.is_broken = true;
  return fail(cudaErrorStreamCaptureUnsupported, "the host cannot wait for a stream in capture");
}

template <class T>
cudaError_t destroy(T* object) {
  delete object;
  return cudaSuccess;
}

}  // namespace

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  if (stream != nullptr && stream->device != current_device()) {
    return fail(cudaErrorInvalidResourceHandle, "the stream belongs to another device");
  }
  const auto turn = take_turn();
  try {
    mock_gpu_is_capturing(stream) ? capture.graph->work.push_back(std::move(work)) : work();
  } catch (const ptx::Fault& fault) {
    return fail(cudaErrorLaunchFailure, fault.what());
  }
  return cudaSuccess;
}

extern "C" {

bool mock_gpu_is_capturing(void* stream) { return stream != nullptr && stream == capture.stream; }

void mock_gpu_enqueue(void* stream, void (*work)()) {
  enqueue(static_cast<cudaStream_t>(stream), work);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  return answer(greatest, -1);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return answer(stream, new CUstream_st{current_device()});
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return mock_gpu_is_capturing(stream) ? refuse_to_wait() : cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() { return cudaStreamSynchronize(capture.stream); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return cudaSuccess; }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return answer(event, new CUevent_st);
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t, unsigned) {
  return answer(&event->time, std::chrono::steady_clock::now());
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, 0);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const std::chrono::duration<float, std::milli> elapsed = end->time - start->time;
  return answer(milliseconds, elapsed.count());
}

cudaError_t cudaEventQuery(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return cudaSuccess; }

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  ++capture_number;
  return answer(&capture, Capture{stream, new CUgraph_st});
}

cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t* graph) {
  const Capture ended = std::exchange(capture, {});
  if (!ended.is_broken) return answer(graph, ended.graph);
  delete ended.graph;
  return fail(cudaErrorStreamCaptureInvalidated, "the host waited for the stream in its capture");
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return answer(status, mock_gpu_is_capturing(stream) ? cudaStreamCaptureStatusActive
                                                      : cudaStreamCaptureStatusNone);
}

// Only torch calls it, and CUDA 12 declares other parameters.
#if CUDART_VERSION >= 13000
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* number, cudaGraph_t* graph,
                                     const cudaGraphNode_t**, const cudaGraphEdgeData**, size_t*) {
  if (number != nullptr) *number = capture_number;
  if (graph != nullptr) *graph = capture.graph;
  return cudaStreamIsCapturing(stream, status);
}
#endif

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t*, size_t* count) {
  return answer(count, graph->work.size());
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* instance, cudaGraph_t graph,
                                          unsigned long long) {
  return answer(instance, new CUgraphExec_st{*graph});
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
  return enqueue(stream, [=] {
    for (const auto& step : instance->work) step();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) { return destroy(instance); }
}

}  // namespace mock_gpu
