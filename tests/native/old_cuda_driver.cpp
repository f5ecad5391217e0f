// A libcuda.so.1 from the time of CUDA 11.4, as far as a newer runtime looks at it.
extern "C" int cuDriverGetVersion(int* version) {
  *version = 11040;
  return 0;
}
