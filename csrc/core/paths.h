// Marks each path that a back end can take, so that the tests can prove that they take them all.
// tests/native finds the marks by searching the source. Other builds compile them to nothing.
#pragma once

#ifdef GRIDWARP_COUNT_PATHS
namespace gridwarp {
void count_path(const char* name);  // defined by the test driver
}
#define GRIDWARP_PATH(name) ::gridwarp::count_path(name)
#else
#define GRIDWARP_PATH(name) static_cast<void>(0)
#endif
