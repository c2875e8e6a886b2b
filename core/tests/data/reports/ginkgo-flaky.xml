<?xml version="1.0" encoding="UTF-8"?>
  <testsuites tests="4" disabled="0" errors="0" failures="0" time="0.000736285">
      <testsuite name="e2e" package="/tmp/e2e" tests="4" disabled="0" skipped="0" errors="0" failures="0" time="0.000736285" timestamp="2026-12-31T05:49:09">
          <properties>
              <property name="SuiteSucceeded" value="true"></property>
              <property name="SuiteHasProgrammaticFocus" value="false"></property>
              <property name="SpecialSuiteFailureReason" value=""></property>
              <property name="SuiteLabels" value="[]"></property>
              <property name="RandomSeed" value="1798696149"></property>
              <property name="RandomizeAllSpecs" value="false"></property>
              <property name="LabelFilter" value=""></property>
              <property name="FocusStrings" value=""></property>
              <property name="SkipStrings" value=""></property>
              <property name="FocusFiles" value=""></property>
              <property name="SkipFiles" value=""></property>
              <property name="FailOnPending" value="false"></property>
              <property name="FailOnEmpty" value="false"></property>
              <property name="FailFast" value="false"></property>
              <property name="FlakeAttempts" value="2"></property>
              <property name="DryRun" value="false"></property>
              <property name="ParallelTotal" value="1"></property>
              <property name="OutputInterceptorMode" value=""></property>
          </properties>
          <testcase name="[BeforeSuite]" classname="e2e" status="passed" time="7.8046e-05">
              <system-err>&gt; Enter [BeforeSuite] TOP-LEVEL - /tmp/e2e/e2e_test.go:12 @ 12/31/26 05:49:09.353&#xA;&lt; Exit [BeforeSuite] TOP-LEVEL - /tmp/e2e/e2e_test.go:12 @ 12/31/26 05:49:09.353 (0s)&#xA;</system-err>
          </testcase>
          <testcase name="[It] the cluster serves core" classname="e2e" status="passed" time="0.000126989">
              <system-err>&gt; Enter [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.353&#xA;&lt; Exit [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.353 (0s)&#xA;&gt; Enter [It] serves core - /tmp/e2e/e2e_test.go:21 @ 12/31/26 05:49:09.353&#xA;�[32mgreen�[0m&#xA;&lt; Exit [It] serves core - /tmp/e2e/e2e_test.go:21 @ 12/31/26 05:49:09.353 (0s)&#xA;</system-err>
          </testcase>
          <testcase name="[It] the cluster serves apps [slow]" classname="e2e" status="passed" time="3.0766e-05">
              <system-err>&gt; Enter [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.353&#xA;&lt; Exit [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.353 (0s)&#xA;&gt; Enter [It] serves apps - /tmp/e2e/e2e_test.go:22 @ 12/31/26 05:49:09.353&#xA;&lt; Exit [It] serves apps - /tmp/e2e/e2e_test.go:22 @ 12/31/26 05:49:09.353 (0s)&#xA;</system-err>
          </testcase>
          <testcase name="[It] the cluster serves ingress" classname="e2e" status="passed" time="0.000225556">
              <system-err>&gt; Enter [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.353&#xA;&lt; Exit [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.353 (0s)&#xA;&gt; Enter [It] serves ingress - /tmp/e2e/e2e_test.go:23 @ 12/31/26 05:49:09.353&#xA;[FAILED] Failure recorded during attempt 1:&#xA;no v1 Ingress&#xA;In [It] at: /tmp/e2e/e2e_test.go:25 @ 12/31/26 05:49:09.353&#xA;&lt; Exit [It] serves ingress - /tmp/e2e/e2e_test.go:23 @ 12/31/26 05:49:09.353 (0s)&#xA;&#xA;Attempt #1 Failed.  Retrying ↺ @ 12/31/26 05:49:09.353&#xA;&#xA;&gt; Enter [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.353&#xA;&lt; Exit [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.353 (0s)&#xA;&gt; Enter [It] serves ingress - /tmp/e2e/e2e_test.go:23 @ 12/31/26 05:49:09.353&#xA;&lt; Exit [It] serves ingress - /tmp/e2e/e2e_test.go:23 @ 12/31/26 05:49:09.353 (0s)&#xA;</system-err>
          </testcase>
      </testsuite>
  </testsuites>