"""Every private or textual dependence on LangGraph, LangChain and deepagents."""
