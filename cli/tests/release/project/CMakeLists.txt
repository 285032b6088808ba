cmake_minimum_required(VERSION 3.13)
project(app C CXX)

add_executable(app app.c)
find_package(tapmalloc 0.1 REQUIRED)
target_link_libraries(app PRIVATE tapmalloc::tapmalloc)

add_executable(app-cpp app.cpp)
target_link_libraries(app-cpp PRIVATE tapmalloc::tapmalloc)

add_executable(app-static app.cpp)
target_link_libraries(app-static PRIVATE tapmalloc::static)
