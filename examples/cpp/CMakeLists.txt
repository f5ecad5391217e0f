cmake_minimum_required(VERSION 3.25)
project(gridwarp_example LANGUAGES CXX)

find_package(gridwarp REQUIRED)
add_executable(example main.cpp)
target_link_libraries(example PRIVATE gridwarp::gridwarp)
add_executable(run_package run_package.cpp)
target_link_libraries(run_package PRIVATE gridwarp::gridwarp)
