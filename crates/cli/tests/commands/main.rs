//! The program, used as people use it.

mod converting;
mod inspecting;
mod manual;
mod recognizing;
mod running;
mod timing;
mod verifying;
mod workspace;
