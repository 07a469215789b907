# Patches an object file between `nvcc -c` and the link.
cmake_minimum_required(VERSION 3.18)
set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "GPU targets")
project(app LANGUAGES CXX CUDA)
find_program(SASSOPT sassopt REQUIRED)

# Compiles SOURCE with the target's settings, patches it for LAUNCH, and links that into the target.
function(target_patched_source target source launch)
  get_filename_component(name ${source} NAME_WE)
  get_filename_component(launch ${launch} ABSOLUTE)
  set(plain ${target}_${name})
  set(patched ${CMAKE_CURRENT_BINARY_DIR}/${plain}.opt.o)
  add_library(${plain} OBJECT ${source})
  foreach(setting INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS COMPILE_FEATURES)
    set_property(TARGET ${plain} PROPERTY ${setting} $<TARGET_PROPERTY:${target},${setting}>)
  endforeach()
  foreach(setting CUDA_ARCHITECTURES CUDA_STANDARD POSITION_INDEPENDENT_CODE)
    get_property(value TARGET ${target} PROPERTY ${setting})
    set_property(TARGET ${plain} PROPERTY ${setting} ${value})
  endforeach()
  add_custom_command(
    OUTPUT ${patched}
    COMMAND ${SASSOPT} patch $<TARGET_OBJECTS:${plain}> --launch ${launch} -o ${patched}
    DEPENDS ${plain} $<TARGET_OBJECTS:${plain}> ${launch}
    VERBATIM)
  target_sources(${target} PRIVATE ${patched})
endfunction()

add_executable(app main.cpp)
target_patched_source(app sparse.cu sparse.toml)
# CMake adds the runtime by itself only to a target that has another CUDA source.
find_package(CUDAToolkit REQUIRED)
target_link_libraries(app PRIVATE CUDA::cudart_static)
