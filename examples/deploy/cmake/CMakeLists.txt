cmake_minimum_required(VERSION 3.13)
project(read_digits LANGUAGES C CXX)

set(BUNDLES "${CMAKE_CURRENT_SOURCE_DIR}/build" CACHE PATH "Where onnxc wrote the two bundles")
add_subdirectory("${BUNDLES}/single" single)
add_subdirectory("${BUNDLES}/batched" batched)
find_package(Threads REQUIRED)

add_executable(read_digits main.cpp)
target_compile_features(read_digits PRIVATE cxx_std_17)
target_link_libraries(read_digits PRIVATE single batched Threads::Threads)
